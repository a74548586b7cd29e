#!/usr/bin/env bash
# Has SoX write the same eight samples in each encoding, with silence in any further channels.
set -euo pipefail
cd "$(dirname "$0")"
write() {
	local name=$1 options=$2
	shift 2
	# shellcheck disable=SC2086 # options is a list
	printf '\x00\x20\x40\x7f\x80\xc0\xe0\xff' | sox -V1 -D -t s8 -r 22050 -c 1 - $options -t wav "$name" "$@"
}
write u8.wav '-b 8 -e unsigned'
write s16.wav '-b 16'
write s24-stereo.wav '-b 24' remix 1 0
write s32.wav '-b 32'
write f32.wav '-b 32 -e float'
write f64-four.wav '-b 64 -e float' remix 1 0 0 0
write - '-b 16' | cat >piped.wav
# Every code of the two telephone encodings, and what SoX makes of it.
for law in a-law mu-law; do
	printf '%b' "$(printf '\\x%02x' {0..255})" | sox -V1 -D -t raw -e "$law" -b 8 -r 8000 -c 1 - "$law.wav"
	sox -V1 -D "$law.wav" -e signed -b 16 "$law-s16.wav"
done
