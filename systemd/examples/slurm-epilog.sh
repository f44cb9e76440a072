#!/bin/sh
# For Epilog= in slurm.conf: when a job ends, writes to the system log which incidents this node saved for it.
# With a file /etc/rocesniffd/snapshot-every-job, it also saves the last packets, whether or not anything was found.
#
# Slurm drains a node whose epilog fails or hangs, so each step is timed and the exit status is always 0.
PATH=/usr/local/bin:/usr/bin:/bin:$PATH
job=${SLURM_JOB_ID:?this is run by slurmd}

{
  [ ! -e /etc/rocesniffd/snapshot-every-job ] || timeout 20 rocesniff snapshot
  timeout 10 rocesniff incidents --job "$job"
} 2>/dev/null | logger --skip-empty --tag "rocesniff-job-$job"
exit 0
