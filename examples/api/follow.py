#!/usr/bin/env python3
"""Submits a job and follows its events to the end, with the standard library alone.

    BALLAST_SOCKET=/var/lib/ballast/ballast.sock ./follow.py
"""

import http.client
import json
import os
import socket
import sys
import uuid


class Gateway(http.client.HTTPConnection):
    """The gateway's socket, which tells it who is calling."""

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.connect(os.environ["BALLAST_SOCKET"])

    def call(self, method, **request):
        self.request("POST", f"/v1/{method}", json.dumps(request))
        response = self.getresponse()
        answer = json.load(response)
        if response.status != 200:
            sys.exit(answer["message"])
        return answer


gateway = Gateway("ballast")
after = gateway.call("events", no_wait=True)["next"]
job = gateway.call(
    "submit",
    # A submit repeated with the same key returns the first job.
    idempotency_key=str(uuid.uuid4()),
    job={
        "name": "from-python",
        "submit_dir": os.getcwd(),
        "script": "echo Hello from Python",
        "steps": [{"request": {"wall_limit_s": 60, "memory_per_task_mb": 100}}],
    },
)["job"]

while True:
    page = gateway.call("events", after=after, jobs=[job])
    for event in page.get("events", []):
        print(event["time"], event["type"], event.get("subject", ""))
        if event["type"] == "ballast.job.ended":
            sys.exit(event["data"]["result"]["outcome"] != "OUTCOME_COMPLETED")
    after = page["next"]  # stored, it lets the program go on after a restart
