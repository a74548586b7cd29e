package main

import "github.com/qatkit/qatkit/kernels/internal/gen/arm64/asm"

// stage emits the function that turns codes into the elements of a family, unless they are the same.
func (o output) stage(f family) {
	const (
		dst, src, count, code asm.R = 0, 1, 2, 3
		codes, other                = 0, 1
	)
	if f.element == bytes {
		return
	}
	size := f.element.size()
	o.function("stage"+f.target, 0, "dst *byte", "src *byte", "count int")
	o.Go("MOVD dst+0(FP), %s", dst)
	o.Go("MOVD src+8(FP), %s", src)
	o.Go("MOVD count+16(FP), %s", count)
	o.Go("CMP $%d, %s", vectorBytes, count)
	o.Go("BLT short")
	if f.element == signedBytes {
		o.Word("movi vD.16b, #128", other)
	}
	convert := func(i int) {
		o.Load(vectorBytes, codes, src, i*vectorBytes)
		if f.element == signedBytes {
			o.Lanes("eor", "16b", codes, codes, other)
		} else {
			o.Word("uxtl2 vD.8h, vN.16b", other, codes)
			o.Word("uxtl vD.8h, vN.8b", codes, codes)
		}
		o.StoreAll([]int{codes, other}[:size], dst, i*size*vectorBytes)
	}
	for _, vectors := range []int{4, 1} {
		o.Label("vectors%d", vectors)
		o.Go("CMP $%d, %s", vectors*vectorBytes, count)
		o.Go("BLE after%d", vectors)
		for i := range vectors {
			convert(i)
		}
		o.Go("ADD $%d, %s", vectors*vectorBytes, src)
		o.Go("ADD $%d, %s", vectors*vectorBytes*size, dst)
		o.Go("SUB $%d, %s", vectors*vectorBytes, count)
		o.Go("B vectors%d", vectors)
		o.Label("after%d", vectors)
	}
	o.Go("// The last vector overlaps the one before.")
	o.Go("SUB $%d, %s", vectorBytes, count)
	o.Go("ADD %s, %s", count, src)
	o.Go("ADD %s<<%d, %s", count, size/2, dst)
	convert(0)
	o.Go("RET")

	o.Label("short")
	o.Go("MOVBU.P 1(%s), %s", src, code)
	if f.element == signedBytes {
		o.Go("EOR $128, %s", code)
		o.Go("MOVB.P %s, 1(%s)", code, dst)
	} else {
		o.Go("MOVH.P %s, 2(%s)", code, dst)
	}
	o.Go("SUBS $1, %s", count)
	o.Go("BGT short")
	o.Go("RET")
}
