package nn

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// parts is what a model holds. A part that is held twice has the path at which it was found first.
type parts struct {
	paths      map[any]string // by pointer
	parameters map[string]*Parameter
	layers     []*Layer
	aliases    []alias // in the order in which they were found
	holders    map[reflect.Type]bool
	mistakes   []error
}

// alias is a later path of a part that is held twice.
type alias struct{ path, first string }

// partsOf finds the parts of a model by reflection, and the mistakes made in constructing them.
func partsOf(model any) (*parts, error) {
	if isNil(model) {
		return nil, errors.New("the model is nil")
	}
	p := &parts{paths: map[any]string{}, parameters: map[string]*Parameter{}, holders: map[reflect.Type]bool{}}
	p.visit(reflect.ValueOf(model), "")
	return p, errors.Join(p.mistakes...)
}

func (p *parts) visit(v reflect.Value, path string) {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() || !p.mayHoldParts(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		p.visit(v.Elem(), path)
	case reflect.Struct:
		// NewAt lifts the ban on making an interface of an unexported field.
		if !v.CanAddr() || p.enter(reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Interface(), path) {
			p.visitFields(v, path)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			p.visit(v.Index(i), join(path, strconv.Itoa(i)))
		}
	case reflect.Map:
		entries := map[string]reflect.Value{}
		for entry := v.MapRange(); entry.Next(); {
			entries[fmt.Sprint(entry.Key())] = entry.Value()
		}
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			p.visit(entries[key], join(path, key))
		}
	default:
	}
}

func (p *parts) visitFields(v reflect.Value, path string) {
	for i := range v.NumField() {
		field := v.Type().Field(i)
		name := field.Tag.Get("nn")
		if name == "" && !field.Anonymous {
			name = snakeCase(field.Name)
		}
		if name != "-" {
			p.visit(v.Field(i), join(path, name))
		}
	}
}

// enter records a part, and reports whether its fields are still to be visited.
func (p *parts) enter(part any, path string) bool {
	if first, seen := p.paths[part]; seen {
		p.aliases = append(p.aliases, alias{path, first})
		return false
	}
	p.paths[part] = path
	switch part := part.(type) {
	case *Parameter:
		if p.parameters[path] != nil {
			p.note(path, errors.New("two parameters have this path; rename one with a field tag such as `nn:\"name\"`"))
		}
		p.parameters[path] = part
		p.note(path, part.check())
		return false
	case *Layer:
		p.layers = append(p.layers, part)
		p.note(path, part.check())
	case *Imported:
		p.note(path, part.check())
	case *Recurrent:
		p.note(path, part.check(0))
	case *Sequence:
		for i, m := range part.modules {
			p.visit(reflect.ValueOf(m), join(path, part.names[i]))
		}
		p.note(path, part.err)
		return false
	case *KeyedModule:
		p.visit(reflect.ValueOf(part.module), path)
		for i, step := range part.steps {
			p.visit(reflect.ValueOf(step), join(path, step.nameAt(i)))
		}
		p.note(path, part.err)
		return false
	}
	return true
}

// everyPath gives the parts of one type under all their paths, as a state dict lists them.
func everyPath[T any](p *parts) map[string]T {
	all := map[string]T{}
	for part, path := range p.paths {
		if part, is := part.(T); is {
			all[path] = part
		}
	}
	for _, a := range p.aliases {
		if _, loops := within(a.path, a.first); loops {
			continue
		}
		for path, part := range maps.Clone(all) {
			if rest, found := within(path, a.first); found {
				all[join(a.path, rest)] = part
			}
		}
	}
	return all
}

func (p *parts) note(path string, mistake error) {
	if mistake != nil {
		p.mistakes = append(p.mistakes, fmt.Errorf("%s: %w", describe(path), mistake))
	}
}

// mayHoldParts keeps the search out of whatever else a model points to, such as data or a logger.
func (p *parts) mayHoldParts(t reflect.Type) bool {
	holds, known := p.holders[t]
	if !known {
		holds = leadsToPart(t, map[reflect.Type]bool{})
		p.holders[t] = holds
	}
	return holds
}

func leadsToPart(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] || t == valueType {
		return false
	}
	seen[t] = true
	_, byValue := t.MethodByName("Forward")
	_, byPointer := reflect.PointerTo(t).MethodByName("Forward")
	if byValue || byPointer || t == reflect.TypeFor[Parameter]() || t == reflect.TypeFor[KeyedModule]() {
		return true
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return leadsToPart(t.Elem(), seen)
	case reflect.Struct:
		for i := range t.NumField() {
			if leadsToPart(t.Field(i).Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}

func join(path, name string) string {
	if path == "" || name == "" {
		return path + name
	}
	return path + "." + name
}

// split undoes join.
func split(path string) (parent, name string) {
	dot := strings.LastIndexByte(path, '.')
	return path[:max(dot, 0)], path[dot+1:]
}

// within gives the rest of a path that is a module's own or lies below it.
func within(path, module string) (rest string, found bool) {
	if module == "" || path == module {
		return path[len(module):], true
	}
	return strings.CutPrefix(path, module+".")
}

// snakeCase spells a field as PyTorch would: BN1 is bn1, and SEBlock is se_block.
func snakeCase(field string) string {
	var name strings.Builder
	letters := []rune(strings.NewReplacer("PReLU", "Prelu", "ReLU", "Relu", "SiLU", "Silu").Replace(field))
	for i, letter := range letters {
		if i > 0 && unicode.IsUpper(letter) && letters[i-1] != '_' {
			if unicode.IsLower(letters[i-1]) || i+1 < len(letters) && unicode.IsLower(letters[i+1]) {
				name.WriteByte('_')
			}
		}
		name.WriteRune(unicode.ToLower(letter))
	}
	return name.String()
}
