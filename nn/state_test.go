package nn_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/qatkit/qatkit/fused"
	"github.com/qatkit/qatkit/nn"
	"github.com/qatkit/qatkit/testkit"
)

func stateModel(last string, channels int) nn.Module {
	return nn.Sequential(
		nn.Named("conv", nn.Conv2d(1, channels, 2)), nn.Named("bn", nn.BatchNorm2d(4)), nn.Named("up", nn.ConvTranspose2d(4, 6, 2, nn.Groups(2))),
		nn.Flatten(), nn.Named(last, nn.Linear(54, 2)),
	)
}

func stateFile(name string) string { return "testdata/" + name + ".safetensors" }

// requireOutputs holds a model to the one of that name in testdata/state.py.
func requireOutputs(t *testing.T, name string, m nn.Module) {
	t.Helper()
	y, err := nn.Run(m, dense([]float32{0, 1, 2, 3, 4, 5, 6, 7, 8}, 1, 1, 3, 3))
	require.NoError(t, err)
	var want map[string][]float32
	content, err := os.ReadFile("testdata/state.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(content, &want))
	testkit.Close(t, want[name], y[0].Float32s(), 2e-6)
}

func TestLoadStateDropsTheNamesOfWrappers(t *testing.T) {
	for _, file := range []string{"state", "state_compiled"} {
		m := stateModel("fc", 4)
		require.NoError(t, nn.LoadState(m, stateFile(file)))
		requireOutputs(t, "state", m)
	}
	own := nn.Sequential(nn.Named("module", stateModel("fc", 4)))
	require.NoError(t, nn.LoadState(own, stateFile("state")), "a module may have such a name")
	requireOutputs(t, "state", own)
}

func plainBlock(in int) []nn.Module {
	return []nn.Module{nn.Conv2d(in, 2, 1), nn.BatchNorm2d(2), nn.ReLU()}
}

func fusedBlock(in int) *nn.Layer { return fused.ConvBnReLU2d(in, 2, 1) }

// twoBlocks has plain layers under these names, or fused ones if it gets only two.
func twoBlocks(names ...string) nn.Module {
	modules := slices.Concat(plainBlock(1), plainBlock(2))
	if len(names) == 2 {
		modules = []nn.Module{fusedBlock(1), fusedBlock(2)}
	}
	for i, name := range names {
		modules[i] = nn.Named(name, modules[i])
	}
	return nn.Sequential(modules...)
}

func TestLoadStateTakesEveryFormIntoPlainAndFusedLayers(t *testing.T) {
	for _, form := range []string{"plain", "fused", "qat"} {
		for name, models := range map[string][]nn.Module{
			"one":   {nn.Sequential(plainBlock(1)...), nn.Sequential(fusedBlock(1)), fusedBlock(1)},
			"names": {twoBlocks("conv1", "bn1", "relu1", "conv2", "bn2", "relu2"), twoBlocks("conv1", "conv2")},
			"positions": {
				nn.Sequential(slices.Concat(plainBlock(1), plainBlock(2),
					[]nn.Module{nn.Sequential(plainBlock(2)...), nn.Conv2d(2, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(18, 2)})...),
				nn.Sequential(fusedBlock(1), fusedBlock(2), fusedBlock(2), fused.ConvReLU2d(2, 2, 1), nn.Flatten(), nn.Linear(18, 2)),
				nn.Sequential(fused.ConvBn2d(1, 2, 1), nn.ReLU(), fusedBlock(2), nn.Sequential(fusedBlock(2)),
					nn.Conv2d(2, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(18, 2)),
			},
		} {
			for i, m := range models {
				t.Run(fmt.Sprint(name, "/", form, "/", i), func(t *testing.T) {
					require.NoError(t, nn.LoadState(m, stateFile(name+"_"+form)))
					requireOutputs(t, name, m)
				})
			}
		}
	}
}

func TestAnAmbiguousBatchNormIsAnErrorThatRenameSettles(t *testing.T) {
	m, file := twoBlocks("stem", "body"), stateFile("names_plain")
	renames := []nn.StateOption{nn.Rename("conv1", "stem"), nn.Rename("conv2", "body")}
	require.ErrorContains(t, nn.LoadState(m, file, append(renames, nn.Partial(nil))...),
		`the batch norm of "stem" could be any of ["bn1" "bn2"]; say which with nn.Rename`)
	require.ErrorContains(t, nn.LoadState(m, file, append(renames, nn.Rename("bn2", "body.bn"), nn.Rename("bn3", "stem.bn"))...),
		`nn.Rename("bn3", "stem.bn") applies to no key`)
	require.ErrorContains(t, nn.LoadState(m, file, nn.Rename("conv1", "conv2")), `"conv1.bias" and "conv2.bias" both stand for "conv2.bias"`)
	require.NoError(t, nn.LoadState(m, file, append(renames, nn.Rename("bn2", "body.bn"))...))
	requireOutputs(t, "names", m)

	require.ErrorContains(t, nn.LoadState(twoBlocks("conv1", "conv2"), file, nn.Rename("bn2.running_mean", "gone"), nn.Partial(nil)),
		`"bn1.bias" could be "conv1.bn.bias" or "conv2.bn.bias"`)
	m = nn.Sequential(nn.Named("conv1", nn.Conv2d(1, 2, 1)), nn.Named("conv2", nn.Conv2d(2, 2, 1)), nn.Named("norm", nn.BatchNorm2d(2)))
	require.ErrorContains(t, nn.LoadState(m, stateFile("names_qat"), nn.Partial(nil)), `the batch norm "norm" could be "conv1.bn" or "conv2.bn"`)
}

func tiedModel(tie bool) nn.Module {
	first, second, twice := nn.Linear(9, 9), nn.Linear(9, 9), nn.Linear(9, 9)
	if tie {
		second.Weight = first.Weight
	}
	return nn.Sequential(nn.Flatten(), nn.Named("z", first), nn.Named("a", second), nn.Named("y", twice), nn.Named("b", twice))
}

func TestLoadStateTakesTiedWeightsUnderAnyName(t *testing.T) {
	// The cloned one also has tensors of int16, of float8 and of no elements.
	for _, file := range []string{"tied_model", "tied_once", "tied_cloned"} {
		m := tiedModel(true)
		require.NoError(t, nn.LoadState(m, stateFile(file)))
		requireOutputs(t, "tied", m)
	}
	m := tiedModel(false)
	require.NoError(t, nn.LoadState(m, stateFile("tied_model")), "save_model notes the names that it drops")
	requireOutputs(t, "tied", m)

	err := nn.LoadState(tiedModel(true), stateFile("tied_wrong"))
	assert.ErrorContains(t, err, `"a.weight" and "z.weight" differ, but are one parameter`)
	assert.ErrorContains(t, err, `"z.bias" holds no floats of 16 bits or more`)
}

func TestPartialLoadsABackboneUnderANewHead(t *testing.T) {
	backbone := stateModel("fc", 4)
	m := nn.Sequential(nn.Named("backbone", backbone), nn.Named("head", nn.Linear(2, 5)))
	var left nn.Left
	require.ErrorContains(t, nn.LoadState(m, stateFile("state"), nn.Partial(&left)), "missing from the file", "nothing fits")
	require.ErrorContains(t, nn.LoadState(m, stateFile("state"), nn.Rename("", "backbone")), "nn.Partial loads a part")
	require.NoError(t, nn.LoadState(m, stateFile("state"), nn.Rename("", "backbone"), nn.Partial(&left)))
	assert.Equal(t, nn.Left{Missing: []string{"head.bias", "head.weight"}}, left)
	requireOutputs(t, "state", backbone)

	m = nn.Sequential(nn.Named("conv", fused.ConvBn2d(1, 4, 2)), nn.Flatten(), nn.Named("fc", nn.Linear(16, 7)))
	before := numbers(t, m)
	require.NoError(t, nn.LoadState(m, stateFile("state"), nn.Partial(&left)))
	assert.Equal(t, nn.Left{Missing: []string{"fc.bias", "fc.weight"}, Unused: []string{"fc.bias", "fc.weight", "up.bias", "up.weight"}}, left)
	assert.Equal(t, before["fc.weight"], numbers(t, m)["fc.weight"])
	assert.Equal(t, numbers(t, backbone)["bn.running_var"], numbers(t, m)["conv.bn.running_var"])

	require.NoError(t, nn.LoadState(twoBlocks("conv1", "head"), stateFile("names_plain"), nn.Partial(&left)))
	assert.Contains(t, left.Missing, "head.bn.weight", "a new layer takes no batch norm that is left over")
}

func TestALayerThatIsSavedOnceMovesNoOther(t *testing.T) {
	twice := fused.LinearReLU(9, 9)
	m := nn.Sequential(twice, twice, nn.Linear(9, 9))
	var left nn.Left
	require.NoError(t, nn.LoadState(m, stateFile("tied_once"), nn.Rename("a", "0"), nn.Rename("b", "2"), nn.Partial(&left)))
	assert.Equal(t, nn.Left{Unused: []string{"z.bias"}}, left)
}

func TestAStateThatDoesNotFitListsTheKeysAndChangesNothing(t *testing.T) {
	m := stateModel("head", 5)
	before := numbers(t, m)
	err := nn.LoadState(m, "testdata/state.safetensors")
	assert.ErrorContains(t, err, `"conv.weight" has the shape [4 1 2 2] in the file, and [5 1 2 2] in the model`)
	assert.ErrorContains(t, err, `missing from the file: ["head.bias" "head.weight"]`)
	assert.ErrorContains(t, err, `not in the model: ["fc.bias" "fc.weight"]`)
	assert.Equal(t, before, numbers(t, m))
	assert.ErrorContains(t, nn.LoadState(m, "testdata/state.py"), "state.py: it is not a safetensors file")
}

func FuzzLoadState(f *testing.F) {
	for _, name := range []string{"state", "one_qat", "tied_cloned"} {
		content, err := os.ReadFile(stateFile(name))
		require.NoError(f, err)
		f.Add(content)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		path := filepath.Join(t.TempDir(), "state")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		if err := nn.LoadState(stateModel("fc", 4), path); err != nil {
			require.ErrorContains(t, err, path)
		}
	})
}
