# Packs the portable tree that tools/package has made. It passes `tree` and `package_version`.
%global __os_install_post %{nil}
%global _build_id_links none
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm

Name: rocesniff
Version: %{package_version}
Release: 1
Summary: Always-on sniffer for RDMA networks
License: Unspecified
# By library and not by package, so that a vendor's RDMA stack will do.
AutoReqProv: no
Requires: libc.so.6(GLIBC_2.34)(64bit) libibverbs.so.1()(64bit) libmlx5.so.1()(64bit)
Requires(post): systemd

%description
rocesniffd watches the RoCE and InfiniBand traffic of a host, says which
connection suffers and why, exports Prometheus metrics, and keeps the packets
from before a failure. rocesniff reads, explains and extracts them.

%install
cp -a "%{tree}/." "%{buildroot}"

%post
systemd-sysusers rocesniffd.conf
systemctl daemon-reload >/dev/null 2>&1 || :
if [ "$1" -eq 1 ]; then
  systemctl preset rocesniffd.service >/dev/null 2>&1 || :
fi

%preun
if [ "$1" -eq 0 ]; then
  systemctl disable --now rocesniffd.service >/dev/null 2>&1 || :
fi

%postun
systemctl daemon-reload >/dev/null 2>&1 || :
if [ "$1" -ge 1 ]; then
  systemctl try-restart rocesniffd.service >/dev/null 2>&1 || :
fi

%files
%dir /etc/rocesniffd
%config(noreplace) /etc/rocesniffd/rocesniffd.conf
/usr/bin/*
/usr/lib/rocesniff
/usr/lib/systemd/system/rocesniffd.service
/usr/lib/sysusers.d/rocesniffd.conf
/usr/share/bash-completion/completions/*
/usr/share/doc/rocesniff
/usr/share/man/man*/*
/usr/share/rocesniff
/usr/share/zsh/site-functions/*
