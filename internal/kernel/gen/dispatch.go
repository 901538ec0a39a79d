package main

import (
	"bytes"
	"fmt"
	"go/format"
	"strings"
)

const portableArch = "other"

// A dispatcher writes, for each kernel, a generic function that calls the
// assembly of the active level or else the portable twin. The calls are direct,
// so no argument escapes to the heap.
type dispatcher struct {
	bytes.Buffer
	src     source
	targets []target
}

func dispatchFile(src source, arch string, kernels []kernel) ([]byte, error) {
	d := dispatcher{src: src}
	for _, t := range targets {
		if t.arch == arch {
			d.targets = append(d.targets, t)
		}
	}
	d.WriteString(banner)
	if arch == portableArch {
		d.WriteString("//go:build purego || !(amd64 || arm64)\n\npackage kernel\n\n")
	} else {
		d.WriteString("//go:build !purego\n\npackage kernel\n\nimport \"unsafe\"\n\n")
	}
	d.geometries()
	for _, k := range kernels {
		d.kernel(k)
		d.declarations(k)
	}
	return format.Source(d.Bytes())
}

func (d *dispatcher) printf(format string, args ...any) { fmt.Fprintf(d, format+"\n", args...) }

func (d *dispatcher) geometries() {
	d.printf("var geometries = [...]geometry{\nlevelGo: portableGeometry,")
	for _, t := range d.targets {
		d.printf("level%s: {bytes: %d, tileVectors: %d, tallVectors: %d, dotOutputs: %d, freeMasks: %t},",
			t.name, t.bytes, t.tileVectors(), t.tallVectors(), t.dotOutputs(), t.freeMasks)
	}
	d.printf("}\n")
}

func (d *dispatcher) kernel(k kernel) {
	portable := d.src.twins[k.name]
	var names []string
	for _, p := range portable.params {
		names = append(names, p.name)
	}
	fallBack := func(clause string) {
		d.printf("%s:", clause)
		d.call(k.name+"Go[T]", names, portable.result)
	}
	d.printf("func %s[T Float]%s {\nswitch {", k.name, signature(portable.params, portable.result))
	if k.cheap {
		fallBack("case n <= tinyLength")
	}
	for _, t := range d.targets {
		for _, size := range sizes {
			d.printf("case unsafe.Sizeof(T(0)) == %d && active == level%s:", size, t.name)
			d.variants(k, t, size)
		}
	}
	fallBack("default")
	d.printf("}\n}\n")
}

func (d *dispatcher) variants(k kernel, t target, size int) {
	portable, variants := d.src.twins[k.name], k.variantsFor(t)
	keys := len(variants[0].key)
	var args []string
	for _, p := range portable.params[keys:] {
		args = append(args, argument(p, size))
	}
	if keys == 0 {
		d.call(k.function(d.src, t, size, variants[0]).name, args, portable.result)
		return
	}
	var digits []string
	for i, p := range portable.params[:keys] {
		digits = append(digits, fmt.Sprintf("%s<<%d", p.name, 4*(keys-1-i)))
	}
	d.printf("switch %s {", strings.TrimSuffix(strings.Join(digits, " | "), "<<0"))
	for _, v := range variants {
		key := "0x"
		for _, n := range v.key {
			key += fmt.Sprintf("%x", n)
		}
		d.printf("case %s:", key)
		d.call(k.function(d.src, t, size, v).name, args, portable.result)
	}
	d.printf("default:\nrequire(false)\n}")
}

func argument(p field, size int) string {
	switch {
	case p.kind[0] == '[':
		return "unsafe.Pointer(unsafe.SliceData(" + p.name + "))"
	case p.kind[0] == '*':
		return "unsafe.Pointer(" + p.name + ")"
	case p.kind == "T":
		return floatType(size) + "(" + p.name + ")"
	}
	return p.name
}

func (d *dispatcher) call(name string, args []string, result bool) {
	if result {
		d.WriteString("return ")
	}
	d.printf("%s(%s)", name, strings.Join(args, ", "))
}

func (d *dispatcher) declarations(k kernel) {
	for _, t := range d.targets {
		for _, size := range sizes {
			for _, v := range k.variantsFor(t) {
				f := k.function(d.src, t, size, v)
				d.printf("//go:noescape\nfunc %s%s\n", f.name, f.signature())
			}
		}
	}
}
