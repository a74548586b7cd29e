package importer

import (
	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/onnx/internal/wire"
)

func spellFusedConv(c *call) *value {
	y := convolution(graph.Conv)(c)
	if shortcut := c.input(3); shortcut != nil {
		y = c.op("Add", y, shortcut)
	}
	return c.activate(y, c.attribute("activation_params").GetFloats())
}

func spellFusedGemm(c *call) *value {
	var params []float32
	for _, name := range []string{"activation_alpha", "activation_beta"} {
		if a := c.attribute(name); a != nil {
			params = append(params, a.GetFloat())
		}
	}
	return c.activate(spellGemm(c), params)
}

// activate applies the activation that a fused operator names.
func (c *call) activate(x *value, params []float32) *value {
	name := c.text("activation", "Identity")
	settings, known := map[string][]string{
		"Identity": nil, "Relu": nil, "Sigmoid": nil, "Tanh": nil, "Softplus": nil, "Softsign": nil,
		"LeakyRelu": {"alpha"}, "Elu": {"alpha"}, "HardSigmoid": {"alpha", "beta"}, "Clip": {"min", "max"},
	}[name]
	if !known || len(params) > len(settings) {
		refusef("its activation %s%v is not supported; import the file that ONNX Runtime optimized it from", name, params)
	}
	arguments := []any{x}
	for i, param := range params {
		arguments = append(arguments, wire.FloatAttribute(settings[i], param))
	}
	return c.op(name, arguments...)
}
