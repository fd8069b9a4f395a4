#!/bin/sh
# Unpacks a packaged server as FOLDER/redis-server, which needs no root and starts no
# service. With a SUITE, such as trixie, the package is that Debian release's, from
# the mirror that this machine uses. Usage: fetch-server.sh FOLDER redis|valkey [SUITE]
set -eu

mkdir -p "$1"
folder=$(cd "$1" && pwd) flavour=$2 suite=${3:-}
work=$(mktemp -d "$folder/work.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
mkdir -p "$work/lists/partial" "$work/cache/archives/partial" "$work/root"
cd "$work"

# Package lists of our own, without the hooks that would write to the system's folders.
cat >apt.conf <<CONF
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
Dir::State::Lists "$work/lists";
Dir::Cache "$work/cache";
Debug::NoLocking "1";
APT::Sandbox::User "$(id -un)";
APT::Install-Recommends "0";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "0";
CONF
private_apt() { apt-get -qq -c apt.conf "$@"; }
private_apt update

if [ -n "$suite" ]; then
	# shellcheck disable=SC2016 # apt expands this
	mirror=$(private_apt indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
	if [ -z "$mirror" ]; then
		echo "Debian's $suite cannot be fetched, since no apt source of this machine is Debian's." >&2
		exit 1
	fi
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >sources.list
	# With nothing installed, apt lists every library that the server needs, libc too.
	: >status
	cat >>apt.conf <<-CONF
		Dir::Etc::SourceList "$work/sources.list";
		Dir::Etc::SourceParts "/dev/null";
		Dir::State::Status "$work/status";
	CONF
	private_apt update
fi

# The server's binary is in the package of tools. Add whatever else an install would need.
missing=$(private_apt --simulate install "$flavour-tools" | awk -v tools="$flavour-tools" '$1 == "Inst" && $2 != tools { print $2 }')
# shellcheck disable=SC2086 # a list of words
private_apt download "$flavour-tools" $missing
for package in ./*.deb; do
	dpkg-deb --extract "$package" root
done
ln -sf "$flavour-check-rdb" root/usr/bin/redis-server # one binary, which looks at its name

cat >redis-server <<-'WRAPPER'
	#!/bin/sh
	root=${0%/*}/root
	for dir in "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
		LD_LIBRARY_PATH=$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
		for loader in "$dir"/ld-linux*; do # another release's libc needs its own loader
			if [ -x "$loader" ]; then start=$loader; fi
		done
	done
	export LD_LIBRARY_PATH
	exec ${start:+"$start"} "$root/usr/bin/redis-server" "$@"
WRAPPER
chmod +x redis-server
version=$(./redis-server --version)
case $version in
*' v=6.0.'*) # It lets every user use every channel, and refuses the rule that says so.
	# shellcheck disable=SC2016 # the wrapper expands this
	sed -i '/^exec/i for word; do shift; [ "$word" = "\&*" ] || set -- "$@" "$word"; done' redis-server
	;;
esac
rm -rf "$folder/root"
mv root redis-server "$folder"
echo "$version"
