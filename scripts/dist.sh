#!/bin/sh
# Builds release archives and their checksums into a new folder: one of the commands
# for each platform, and one of the source as committed, which has the library.
# Usage, from the top of the checkout: dist.sh VERSION FOLDER [OS/ARCH...]
set -eu

version=$1 out=$2
shift 2
mkdir "$out"

name=quorumlock_${version}_source
git archive --prefix "$name/" --output "$out/$name.tar.gz" HEAD

for platform; do
	os=${platform%/*} arch=${platform#*/}
	name=quorumlock_${version}_${os}_$arch
	commands=./cmd/...
	if [ "$os" = windows ]; then # the harness needs Unix signals
		commands=./cmd/redlock
	fi
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "$out/$name/" "$commands"
	cp -R LICENSE README.md docs "$out/$name"
	if [ "$os" = windows ]; then
		(cd "$out" && zip -qr "$name.zip" "$name")
	else
		tar -C "$out" -czf "$out/$name.tar.gz" "$name"
	fi
	rm -r "${out:?}/$name"
done

cd "$out"
if command -v sha256sum >/dev/null; then
	sha256sum quorumlock_* >SHA256SUMS
else
	shasum -a 256 quorumlock_* >SHA256SUMS
fi
cat SHA256SUMS
