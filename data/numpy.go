package data

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/atomicfile"
)

// MaxArrays is the limit on the arrays in one NPZ file.
const MaxArrays = 10_000

// ReadArrays returns the arrays of an NPZ file in order, or the array of an NPY file under the name x. Bytes and booleans stay
// bytes, and other numbers become float32. Wider integers are also in Int64s, exactly.
//
// It reads NPY versions 1 to 3, in either byte order and in C or Fortran order, from numpy.save, savez and savez_compressed.
// Elements may be booleans, integers of 8 to 64 bits, or floats of 16 to 64 bits. Complex numbers, long doubles, records, text and
// pickled objects are errors.
func ReadArrays(path string) ([]Array, error) {
	return readArrays(path, func(all []member) []member { return all })
}

// ReadInputs is [ReadArrays] for only the arrays that g may take: those named after its inputs, or the one that [Open] would use
// as x, under that name. If the file has none of them, it returns all.
func ReadInputs(path string, g *graph.Graph, opts ...Option) ([]Array, error) {
	names := append([]string{inputName}, g.Stored()...)
	for _, in := range g.Inputs() {
		names = append(names, in.Name)
	}
	for _, fixed := range g.Fixed() {
		names = append(names, fixed.Name)
	}
	return readArrays(path, func(members []member) []member {
		newOptions(opts).nameUsualArrays(members, g)
		if named := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return !slices.Contains(names, m.name) }); len(named) > 0 {
			return named
		}
		return members
	})
}

func readArrays(path string, pick func([]member) []member) ([]Array, error) {
	return withFile(path, func(f file) ([]Array, error) {
		members, err := f.members()
		if err != nil {
			return nil, err
		}
		return readMembers(pick(members), true)
	})
}

// WriteArrays writes float32, boolean and integer arrays to an NPZ file, or one array to an NPY file if path ends in .npy. The
// write is atomic: if it fails, an earlier file at path stays intact.
func WriteArrays(path string, arrays ...Array) error {
	named := map[string]bool{}
	single := extension(path) == ".npy"
	if single && len(arrays) != 1 {
		return fmt.Errorf("cannot write %s: an .npy file holds one array, not %d; use .npz", path, len(arrays))
	}
	for _, a := range arrays {
		if err := a.validate(); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
		if !single && (a.Name == "" || named[a.Name]) {
			return fmt.Errorf("cannot write %s: array %q needs a name of its own", path, a.Name)
		}
		named[a.Name] = true
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		if single {
			return writeNPY(w, arrays[0])
		}
		return writeNPZ(w, arrays)
	})
}

func writeNPZ(w io.Writer, arrays []Array) error {
	archive := zip.NewWriter(w)
	for _, a := range arrays {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: a.Name + ".npy", Method: zip.Store})
		if err != nil {
			return err
		}
		if err := writeNPY(member, a); err != nil {
			return err
		}
	}
	return archive.Close()
}

// member is an array that has not been read yet. Its NPY form has at most size bytes.
type member struct {
	name string
	size int64
	open func() (io.ReadCloser, error)
}

func (f file) isNumPy() bool { return f.startsWith(npyMagic) || f.startsWith("PK") }

func (f file) members() ([]member, error) {
	if !f.isNumPy() {
		return nil, errors.New("it is neither an NPY nor an NPZ file")
	}
	if f.startsWith(npyMagic) {
		return []member{{inputName, f.size, func() (io.ReadCloser, error) { return io.NopCloser(f.reader()), nil }}}, nil
	}
	archive, err := f.archive()
	if err != nil {
		return nil, err
	}
	if len(archive.File) > MaxArrays {
		return nil, fmt.Errorf("%d arrays are past the limit of %d", len(archive.File), MaxArrays)
	}
	var members []member
	named := map[string]bool{}
	for _, entry := range archive.File {
		name, isArray := strings.CutSuffix(entry.Name, ".npy")
		if !isArray {
			continue
		}
		if named[name] {
			return nil, fmt.Errorf("it holds two arrays named %q", name)
		}
		most := min(entry.CompressedSize64, uint64(f.size))
		if entry.Method != zip.Store {
			most *= maxInflation
		}
		members, named[name] = append(members, member{name, int64(min(entry.UncompressedSize64, most)), entry.Open}), true
	}
	if len(members) == 0 {
		return nil, errors.New("the archive holds no NumPy array; write it with numpy.savez, or unpack it if it holds images")
	}
	return members, nil
}

// maxDirectory bounds an archive's list of files, all of which package zip loads before it can be counted.
const maxDirectory = 4 << 20

var errLongDirectory = fmt.Errorf("its list of files is past the limit of %d bytes", maxDirectory)

// rationed gives up after so many bytes.
type rationed struct {
	io.ReaderAt
	left int64
}

func (r *rationed) ReadAt(p []byte, offset int64) (int, error) {
	if r.left -= int64(len(p)); r.left < 0 {
		return 0, errLongDirectory
	}
	return r.ReaderAt.ReadAt(p, offset)
}

func (f file) archive() (*zip.Reader, error) {
	r := &rationed{f, maxDirectory}
	archive, err := zip.NewReader(r, f.size)
	if r.left < 0 {
		return nil, errLongDirectory
	}
	if err != nil && !errors.Is(err, zip.ErrInsecurePath) { // names are keys here, never paths
		return nil, fmt.Errorf("the archive is damaged or cut short: %w", err)
	}
	r.left = math.MaxInt64
	return archive, nil
}

// readMembers goes over the headers first, so that it allocates nothing for a file that is too large.
func readMembers(members []member, exact bool) ([]Array, error) {
	var memory int64
	for _, m := range members {
		if err := m.visit(func(s storedArray, _ io.Reader) error {
			s.exact = exact
			memory += s.memory()
			return checkMemory(memory)
		}); err != nil {
			return nil, err
		}
	}
	arrays := make([]Array, len(members))
	for i, m := range members {
		if err := m.visit(func(s storedArray, r io.Reader) (err error) {
			s.exact = exact
			arrays[i], err = s.read(r, m.name)
			return err
		}); err != nil {
			return nil, err
		}
	}
	return arrays, nil
}

func (m member) visit(use func(s storedArray, elements io.Reader) error) error {
	content, err := m.open()
	if err == nil {
		defer func() { _ = content.Close() }()
		var s storedArray
		r := bufio.NewReader(content)
		if s, err = readNPYHeader(r, m.size); err == nil {
			err = use(s, r)
		}
	}
	if err != nil {
		return fmt.Errorf("array %q: %w", m.name, err)
	}
	return nil
}

// openNumPy reads only the arrays that have a role.
func openNumPy(f file, o options) (Set, error) {
	members, err := f.members()
	if err != nil {
		return nil, err
	}
	if o.model != nil {
		o.nameUsualArrays(members, o.model)
	}
	var names []string
	for _, m := range members {
		names = append(names, m.name)
	}
	roles := rolesWithoutModel(names)
	if o.model != nil {
		if roles, err = assign(names, o.model, func(int) bool { return true }); err != nil {
			return nil, err
		}
	}
	var chosen []member
	inputs := 0
	for _, r := range roles {
		if chosen = append(chosen, members[r.source]); !r.target {
			inputs++
		}
	}
	arrays, err := readMembers(chosen, false)
	if err != nil {
		return nil, err
	}
	if o.model != nil {
		if err := fitArrays(arrays[:inputs], members, o.model); err != nil {
			return nil, err
		}
	}
	return FromArrays(arrays[:inputs], arrays[inputs:])
}

// fitArrays puts the samples first in each input that has them where the model does, and checks the inputs that were fixed at import.
func fitArrays(inputs []Array, members []member, g *graph.Graph) error {
	for i, in := range g.Inputs() {
		if a := &inputs[i]; in.Axis > 0 && len(a.Shape) == len(in.Dims) && (i == 0 || slices.Equal(a.Shape[:in.Axis], in.Dims[:in.Axis])) {
			a.moveAxis(in.Axis, 0)
		}
	}
	stored := g.Stored()
	for _, m := range members {
		if err := stored.Check(m.name); err != nil && m.name != targetName {
			return err
		}
	}
	for _, fixed := range g.Fixed() {
		arrays, err := readMembers(slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.name != fixed.Name }), false)
		if len(arrays) > 0 {
			err = fixed.Check(arrays[0].AsFloats())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// rolesWithoutModel takes y as the target and every other array as an input.
func rolesWithoutModel(names []string) []role {
	var roles []role
	for i, name := range names {
		if name != targetName {
			roles = append(roles, role{i, name, false})
		}
	}
	if i := slices.Index(names, targetName); i >= 0 {
		roles = append(roles, role{i, targetName, true})
	}
	return roles
}
