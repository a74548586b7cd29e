package importer

import (
	"fmt"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

func spellFusedConv(r *recipe) *value {
	y := r.keep(convolution(graph.Conv)(r.call))
	if shortcut := r.input(3); shortcut != nil {
		y = r.op("Add", y, shortcut)
	}
	return r.activate(y, r.attribute("activation_params").GetFloats())
}

func spellFusedGemm(r *recipe) *value {
	var params []float32
	for _, name := range []string{"activation_alpha", "activation_beta"} {
		if a := r.attribute(name); a != nil {
			params = append(params, a.GetFloat())
		}
	}
	return r.activate(spellGemm(r), params)
}

// activate applies the activation that a fused operator names.
func (r *recipe) activate(x *value, params []float32) *value {
	name := r.text("activation", "Identity")
	settings, known := map[string][]string{
		"Identity": nil, "Relu": nil, "Sigmoid": nil, "Tanh": nil, "Softplus": nil, "Softsign": nil,
		"LeakyRelu": {"alpha"}, "Elu": {"alpha"}, "HardSigmoid": {"alpha", "beta"}, "Clip": {"min", "max"},
	}[name]
	if !known || len(params) > len(settings) {
		r.fail(fmt.Errorf("its activation %s%v is not supported; import the file that ONNX Runtime optimized it from", name, params))
		return nil
	}
	arguments := []any{x}
	for i, param := range params {
		arguments = append(arguments, wire.FloatAttribute(settings[i], param))
	}
	return r.op(name, arguments...)
}
