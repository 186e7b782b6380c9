#!/bin/sh
# Submits a job with the stock nats tool, waits for it, and reads its events.
#
#   ballast credentials create -o my.creds
#   NATS_URL=nats://host:port NATS_CREDS=my.creds ./nats.sh
#
# NATS_URL is the bus= that `ballastd up` prints.
set -eu
api=ballast.api.$(id -un)
call() { nats request --raw --timeout 30s "$api.$1" "$2"; }

# Where the feed ends now, to read on from later.
after=$(call events '{"no_wait": true}' | sed -n 's/.*"next": *"\([0-9]*\)".*/\1/p')

answer=$(call submit "{\"job\": {\"name\": \"from-nats\", \"submit_dir\": \"$PWD\", \"script\": \"echo Hello from nats\"}}")
echo "$answer"
job=$(echo "$answer" | sed -n 's/.*"job": *"\([0-9]*\)".*/\1/p')
[ -n "$job" ] || exit 1

# A call is held until there is an event, or for a few seconds.
while :; do
	answer=$(call events "{\"after\": \"$after\", \"jobs\": [$job], \"types\": [\"job.ended\"]}")
	case $answer in
	*ballast.job.ended*) break ;;
	*'"next"'*) ;;
	*) echo "$answer" >&2 && exit 1 ;;
	esac
done
echo "$answer"
