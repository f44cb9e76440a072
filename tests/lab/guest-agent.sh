#!/bin/bash
# Runs in a guest: brings up rxe0, then runs each job whose name arrives on the serial port.
set -e
guest=$1 address=$2
export PATH=/usr/sbin:/usr/bin

echo "guest-$guest" >/proc/sys/kernel/hostname
modprobe -a crc32_generic rdma_rxe rdma_ucm
ip -batch - <<END
link set lo up
link set eth0 up
address add $address/24 dev eth0
END
rdma link add rxe0 type rxe netdev eth0

cd /lab
ports=(/dev/vport*)
exec 3<"${ports[0]}"
touch "ready.$guest"
set +e
while read -r -u 3 job; do
  (
    # env undoes the ignored SIGINT that background commands inherit.
    setsid env --default-signal bash -e "jobs/$job" >"jobs/$job.out" 2>"jobs/$job.err" </dev/null 3<&- &
    echo $! >"jobs/$job.pid"
    wait $!
    echo $? >"jobs/$job.status"
  ) &
done
