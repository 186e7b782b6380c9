#!/bin/sh
# Submits a job through the gateway's socket with curl, waits for it, and lists it.
#
#   BALLAST_SOCKET=/var/lib/ballast/ballast.sock ./curl.sh
set -eu
call() { curl --silent --show-error --fail-with-body --unix-socket "$BALLAST_SOCKET" --data "$2" "http://ballast/v1/$1"; }
refused() { echo "$answer" >&2 && exit 1; }

answer=$(call submit "{\"job\": {\"name\": \"from-curl\", \"submit_dir\": \"$PWD\", \"script\": \"echo Hello from curl\"}}") || refused
echo "$answer"
job=$(echo "$answer" | sed -n 's/.*"job": *"\([0-9]*\)".*/\1/p')

# A wait is answered after a few seconds even if the job goes on.
until echo "$answer" | grep -q '"done"'; do
	answer=$(call wait "{\"jobs\": [{\"job\": $job}]}") || refused
done
call query "{\"jobs\": [{\"job\": $job}]}"
echo
