#!/bin/sh
# Submit with `llsubmit hello.cmd`. The output goes to ballast-JOB.0.out in the current directory.
# @ job_name = hello
# @ wall_clock_limit = 1:00
# @ queue
echo "Hello from step $LOADL_STEP_ID, running on $LOADL_PROCESSOR_LIST"
