package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strings"
)

// A field is a parameter or a member of a struct, with its type as Go source.
type field struct {
	name, kind string
	offset     int
}

// A portableKernel is the portable version of a kernel, such as dotGo for dot. The
// assembly takes the same parameters, except that a slice becomes a pointer.
type portableKernel struct {
	params []field
	result bool // a float64
}

// source is what the generator learns from the kernel package.
type source struct {
	twins   map[string]portableKernel
	structs map[string][]field
}

func readSource(dir string) (source, error) {
	src := source{twins: map[string]portableKernel{}, structs: map[string][]field{}}
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	if err != nil {
		return src, err
	}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			return src, err
		}
		ast.Inspect(file, src.visit)
	}
	return src, nil
}

func (s source) visit(node ast.Node) bool {
	switch node := node.(type) {
	case *ast.FuncDecl:
		if name, ok := strings.CutSuffix(node.Name.Name, "Go"); ok {
			s.twins[name] = portableKernel{fields(node.Type.Params), node.Type.Results != nil}
		}
		return false
	case *ast.TypeSpec:
		if body, ok := node.Type.(*ast.StructType); ok {
			s.structs[node.Name.Name] = fields(body.Fields)
		}
	}
	return true
}

func fields(list *ast.FieldList) (all []field) {
	for _, f := range list.List {
		for _, name := range f.Names {
			all = append(all, field{name: name.Name, kind: types.ExprString(f.Type)})
		}
	}
	return all
}

// flattened replaces each field that is a struct with its own fields, named outer.inner.
func flattened(structs map[string][]field, name string) (all []field) {
	for _, f := range structs[name] {
		if structs[f.kind] == nil {
			all = append(all, f)
		}
		for _, inner := range structs[f.kind] {
			all = append(all, field{name: f.name + "." + inner.name, kind: inner.kind})
		}
	}
	return all
}

// layoutFields returns the fields with their offsets, and the word-aligned end of the last.
func layoutFields(fields []field) (placed []field, end int) {
	for _, f := range fields {
		size := sizeOf(f.kind)
		f.offset = roundUp(end, min(size, 8))
		placed, end = append(placed, f), f.offset+size
	}
	return placed, roundUp(end, 8)
}

func sizeOf(kind string) int {
	switch kind {
	case "bool":
		return 1
	case "float32":
		return 4
	case "[]T":
		return 24
	case "int", "uint64", "float64", "unsafe.Pointer":
		return 8
	}
	panic(fmt.Sprintf("no layout for type %s", kind))
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// A function is one symbol of assembly.
type function struct {
	name   string
	params []field
	result *field
}

func isPointer(kind string) bool { return kind[0] == '[' || kind[0] == '*' }

func floatType(size int) string { return fmt.Sprint("float", 8*size) }

func newFunction(name string, t portableKernel, size int) function {
	var params []field
	for _, p := range t.params {
		switch {
		case isPointer(p.kind):
			p.kind = "unsafe.Pointer"
		case p.kind == "T":
			p.kind = floatType(size)
		}
		params = append(params, p)
	}
	f := function{name: name}
	var end int
	if f.params, end = layoutFields(params); t.result {
		f.result = &field{"ret", "float64", end}
	}
	return f
}

// frameBytes is the size of the arguments and the result.
func (f function) frameBytes() int {
	last := f.params[len(f.params)-1]
	if f.result != nil {
		last = *f.result
	}
	return last.offset + sizeOf(last.kind)
}

func (f function) signature() string { return signature(f.params, f.result != nil) }

func signature(params []field, result bool) string {
	var list []string
	for _, p := range params {
		list = append(list, p.name+" "+p.kind)
	}
	text := "(" + strings.Join(list, ", ") + ")"
	if result {
		text += " float64"
	}
	return text
}
