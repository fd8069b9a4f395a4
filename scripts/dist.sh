#!/bin/sh
# Builds the release archives and their checksums into dist/. Usage: dist.sh VERSION
set -eu

version=$1
cd "$(dirname "$0")/.."
rm -rf dist
mkdir dist

for platform in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64; do
	os=${platform%/*} arch=${platform#*/}
	name=quorumlock_${version}_${os}_$arch
	set -- ./cmd/redlock
	if [ "$os" != windows ]; then # the harness needs Unix signals
		set -- "$@" ./cmd/redlock-chaos
	fi
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -trimpath -ldflags "-s -w -X main.version=$version" -o "dist/$name/" "$@"
	cp LICENSE README.md "dist/$name"
	if [ "$os" = windows ]; then
		(cd dist && zip -qr "$name.zip" "$name")
	else
		tar -C dist -czf "dist/$name.tar.gz" "$name"
	fi
	rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then
	sha256sum quorumlock_* >SHA256SUMS
else
	shasum -a 256 quorumlock_* >SHA256SUMS
fi
cat SHA256SUMS
