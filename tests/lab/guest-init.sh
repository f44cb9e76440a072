#!/bin/busybox sh
# shellcheck shell=dash
# /init of the initramfs: starts systemd on the host's root, which is read-only, under a throw-away writable layer.
set -e
/bin/busybox --install -s /bin
mkdir -p /host /layer /new
while read -r module; do insmod "/modules/$module"; done </modules/order

p9=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$p9,ro,cache=loose" host /host
mount -t tmpfs layer /layer
mkdir -m 755 /layer/upper /layer/work
mount -t overlay -o lowerdir=/host,upperdir=/layer/upper,workdir=/layer/work root /new

mkdir -p /new/lab /new/usr/lib/modules
mount -t 9p -o "$p9" share /new/lab
mount -t 9p -o "$p9,ro,cache=loose" modules /new/usr/lib/modules
mount -t devtmpfs dev /new/dev
mount -t proc proc /new/proc
mount -t sysfs sys /new/sys
mount -t tmpfs run /new/run
cp /agent /new/lab-agent

# No service that is enabled on the host starts here, and a container's ban on starting services does not apply.
rm -rf /new/.dockerenv /new/etc/systemd/system /new/etc/fstab /new/usr/sbin/policy-rc.d
mkdir -p /new/etc/systemd/system /new/etc/tmpfiles.d
# Emptying the guest's view of the host's /tmp, file by file over 9p, would only waste time.
ln -sf /dev/null /new/etc/tmpfiles.d/tmp.conf
cat >/new/etc/systemd/system/lab.target <<END
[Unit]
Requires=basic.target lab-agent.service
END
# The kernel hands unknown name=value boot arguments to init as environment variables.
cat >/new/etc/systemd/system/lab-agent.service <<END
[Service]
ExecStart=/lab-agent ${lab_guest:?} ${lab_address:?}
LimitMEMLOCK=infinity
StandardOutput=journal+console
END
exec switch_root /new /lib/systemd/systemd --unit=lab.target
