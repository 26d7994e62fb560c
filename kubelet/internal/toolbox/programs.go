package toolbox

// The programs that real images have, by folder. Those that miniplane lacks are here too: a script that
// calls one can't be run, while one that calls anything else fails as it would there.
const (
	// The applets that both the busybox image and Alpine have.
	appletsBin = `arch ash base64 cat chattr chgrp chmod chown cp date dd df dmesg dnsdomainname dumpkmap echo egrep false fatattr fdflush fgrep
		fsync getopt grep gunzip gzip hostname ionice iostat ipcalc kbd_mode kill link linux32 linux64 ln login ls lsattr lzop makemime mkdir mknod
		mktemp more mount mountpoint mpstat mv netstat nice pidof ping ping6 pipe_progress printenv ps pwd reformime rev rm rmdir run-parts sed
		setpriv setserial sh sleep stat stty su sync tar touch true umount uname usleep watch zcat`
	appletsSbin = `acpid adjtimex arp blkid blockdev depmod fbsplash fdisk findfs fsck fstrim getty halt hwclock ifconfig ifdown ifenslave ifup init
		insmod ip ipaddr iplink ipneigh iproute iprule iptunnel klogd loadkmap logread losetup lsmod mdev mkdosfs mkfs.vfat mkswap modinfo modprobe
		nameif nologin poweroff raidautorun reboot rmmod route setconsole slattach swapoff swapon switch_root sysctl syslogd tunctl udhcpc vconfig
		watchdog zcip`
	appletsUsrBin = `[ [[ awk basename bc beep blkdiscard bunzip2 bzcat bzip2 cal chvt cksum clear cmp comm cpio crontab cryptpw cut dc deallocvt diff
		dirname dos2unix du eject env expand expr factor fallocate find flock fold free fuser groups hd head hexdump hostid id install ipcrm ipcs
		killall last less logger lsof lsusb lzcat lzma md5sum mesg microcom mkfifo mkpasswd nc nl nmeter nohup nproc nsenter nslookup od openvt
		passwd paste pgrep pkill pmap printf pscan pstree pwdx readlink realpath renice reset resize seq setkeycodes setsid sha1sum sha256sum
		sha3sum sha512sum showkey shred shuf sort split ssl_client strings sum tac tail tee test time timeout top tr traceroute traceroute6 tree
		truncate tty ttysize udhcpc6 unexpand uniq unix2dos unlink unlzma unshare unxz unzip uptime uudecode uuencode vi vlock volname wc wget which
		who whoami whois xargs xxd xzcat yes`
	appletsUsrSbin = `add-shell addgroup adduser arping brctl chpasswd chroot crond delgroup deluser ether-wake fbset i2cdetect i2cdump i2cget i2cset
		i2ctransfer killall5 loadfont nanddump nandwrite nbd-client ntpd partprobe rdate rdev readahead remove-shell sendmail setfont setlogcons`
	// Only the busybox image has these.
	otherApplets = `ar ascii base32 bootchartd chat chpst chrt conspy crc32 cttyhack devmem dhcprelay dnsd dpkg dpkg-deb dumpleases ed envdir envuidgid
		fakeidentd fdformat fgconsole freeramdisk fsck.minix fsfreeze ftpd ftpget ftpput getconf getfattr hdparm hexedit httpd hush ifplugd inetd
		linuxrc logname lpd lpq lpr lspci lsscsi makedevs man mim mke2fs mkfs.ext2 mkfs.minix mt patch pivot_root popmaildir powertop readprofile
		resume rpm rpm2cpio rtcwake run-init runlevel runsv runsvdir rx script scriptreplay seedrng setarch setfattr setuidgid smemcap softlimit
		start-stop-daemon sulogin sv svc svlogd svok taskset tc tcpsvd telnet telnetd tftp tftpd ts tsort ubiattach ubidetach ubimkvol ubirename
		ubirmvol ubirsvol ubiupdatevol udhcpd udpsvd uevent users w wall xz`
	alpineUsrBin = `getconf getent iconv ldd lzopcat scanelf unlzop`

	debianUsrBin = `[ addpart apt apt-cache apt-cdrom apt-config apt-get apt-key apt-mark arch awk b2sum base32 base64 basename basenc bash bashbug
		captoinfo cat chage chattr chcon chfn chgrp chmod choom chown chrt chsh cksum clear clear_console cmp comm cp csplit cut dash date dd
		deb-systemd-helper deb-systemd-invoke debconf debconf-communicate debconf-set-selections debconf-show delpart df diff diff3 dir dircolors
		dirname dmesg dnsdomainname domainname dpkg dpkg-deb dpkg-divert dpkg-query dpkg-split dpkg-statoverride dpkg-trigger du echo egrep env
		expand expiry expr factor faillog fallocate false fgrep fincore find findmnt flock fmt fold getconf getent getopt gpasswd gpgv grep groups
		gunzip gzexe gzip hardlink head hostid hostname iconv id infocmp install ionice ipcmk ipcrm ipcs ischroot join last lastb lastlog ld.so ldd
		link linux32 linux64 ln locale localedef logger login logname ls lsattr lsblk lscpu lsfd lsipc lsirq lslocks lslogins lsmem lsns mawk mcookie
		md5sum mesg mkdir mkfifo mknod mktemp more mount mountpoint mv namei nawk newgrp nice nl nohup nproc nsenter numfmt od pager partx passwd
		paste pathchk perl pidof pinky pldd pr printenv printf prlimit ptx pwd rbash readlink realpath renice reset resizepart rev rgrep rm rmdir
		run-parts runcon savelog script scriptreplay sdiff sed seq setarch setpriv setsid setterm sg sh sha1sum sha224sum sha256sum sha384sum
		sha512sum shred shuf sleep sort split stat stdbuf stty su sum sync tabs tac tail tar taskset tee tempfile test tic timeout toe touch tput tr
		true truncate tset tsort tty tzselect umount uname uncompress unexpand uniq unlink unshare update-alternatives users utmpdump vdir wall wc
		wdctl whereis which who whoami xargs yes zcat zcmp zdiff zdump zegrep zfgrep zforce zgrep zless zmore znew`
	debianUsrSbin = `addgroup adduser agetty badblocks blkdiscard blkid blockdev chgpasswd chpasswd chroot debugfs delgroup deluser dpkg-reconfigure
		dumpe2fs e2fsck e2label findfs fsck fsck.ext4 fsfreeze fstrim getty groupadd groupdel groupmod grpck hwclock invoke-rc.d killall5 ldconfig
		losetup mke2fs mkfs mkfs.ext2 mkfs.ext3 mkfs.ext4 mkswap newusers nologin pivot_root pwck resize2fs runuser service start-stop-daemon
		sulogin swapoff swapon switch_root tune2fs update-rc.d useradd userdel usermod vipw wipefs zic`
	procps = `free kill pgrep pidwait pkill pmap ps pwdx skill slabtop snice tload top uptime vmstat w watch`

	netshootUsrBin = `ab bird calicoctl conntrack ctop curl delv dhcping dig drill ethtool file fortio fping git grpcurl host http httpie iftop iperf
		iperf3 ipset iptables iptables-save iptraf-ng ipvsadm jq ltrace mtr ncat netcat nft ngrep nmap nping nsupdate openssl perl pip pip3 python
		python3 scapy scp sftp snmpget snmpwalk socat speedtest-cli ss ssh ssh-keygen strace swaks tc tcpdump tcptraceroute telnet termshark tracepath
		trip tshark vim websocat`

	// What else an image gets whose programs are not all known.
	genericUsrBin = `ash busybox curl dig envsubst host httpd ifconfig ip killall less nc netstat nslookup ping telnet time usleep vi wget xxd hexdump tree`
)
