package importer

import (
	"maps"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/internal/function"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
)

// builder adds the nodes for an operator to the graph.
type builder func(c *call) (*value, error)

// operator says how an ONNX operator is imported. One without build is supported on constants and
// shapes only; one without fold stays in the graph even if its operands are constant.
type operator struct {
	needs int // the inputs that must be there
	build builder
	fold  folder
}

var operators = map[string]operator{
	"Conv":               {2, convolution(graph.Conv), nil},
	"ConvTranspose":      {2, convolution(graph.ConvTranspose), nil},
	"Gemm":               {2, buildGemm, nil},
	"MatMul":             {2, buildMatMul, nil},
	"BatchNormalization": {5, buildBatchNorm, nil},
	"PRelu":              {2, buildPReLU, nil},

	"Relu":       {1, buildReLU, nil},
	"Clip":       {1, buildClip, foldClip},
	"Exp":        {1, activation("Exp"), unary(quant.Exp)},
	"Swish":      {1, buildSwish, nil},
	"Softmax":    {1, softmax(graph.Softmax), nil},
	"LogSoftmax": {1, softmax(graph.LogSoftmax), nil},
	"Dropout":    {1, buildDropout, foldDropout},
	"Identity":   {1, buildIdentity, foldIdentity},
	"Cast":       {1, buildCast, foldCast},
	"CastLike":   {2, buildCastLike, foldCast},

	"Add": {2, arithmetic(graph.Add), reduction(func(a, b float64) float64 { return a + b })},
	"Sum": {1, arithmetic(graph.Add), reduction(func(a, b float64) float64 { return a + b })},
	"Sub": {2, arithmetic(graph.Sub), reduction(func(a, b float64) float64 { return a - b })},
	"Mul": {2, arithmetic(graph.Mul), reduction(func(a, b float64) float64 { return a * b })},
	"Div": {2, arithmetic(graph.Div), reduction(func(a, b float64) float64 { return a / b })},
	"Neg": {1, buildNeg, unary(func(x float64) float64 { return -x })},
	"Max": {1, buildExtreme, reduction(math.Max)},
	"Min": {1, buildExtreme, reduction(math.Min)},

	"MaxPool":           {1, pooling(graph.MaxPool), nil},
	"AveragePool":       {1, pooling(graph.AvgPool), nil},
	"GlobalMaxPool":     {1, globalPooling(graph.GlobalMaxPool), nil},
	"GlobalAveragePool": {1, globalPooling(graph.GlobalAvgPool), nil},
	"ReduceMax":         {1, reducing(graph.GlobalMaxPool), nil},
	"ReduceMean":        {1, reducing(graph.GlobalAvgPool), nil},
	"Resize":            {1, buildResize, nil},
	"Upsample":          {1, buildResize, nil},
	"DepthToSpace":      {1, buildDepthToSpace, nil},

	"Concat":    {1, buildConcat, onValues(foldConcat)},
	"Slice":     {1, buildSlice, onValues(foldSlice)},
	"Split":     {1, buildSplit, nil},
	"Gather":    {2, buildGather, onValues(foldGather)},
	"Pad":       {1, buildPad, nil},
	"Transpose": {1, buildTranspose, foldTranspose},
	"Expand":    {2, buildExpand, onValues(foldExpand)},
	"Reshape":   {2, buildReshape, foldShaper(reshaped)},
	"Flatten":   {1, buildFlatten, foldShaper(flattened)},
	"Squeeze":   {1, buildShaper(squeezed), foldShaper(squeezed)},
	"Unsqueeze": {1, buildShaper(unsqueezed), foldShaper(unsqueezed)},

	"Shape":           {1, measure(shapeOf), nil},
	"Size":            {1, measure(sizeOf), nil},
	"Constant":        {0, nil, foldConstant},
	"ConstantOfShape": {1, nil, foldConstantOfShape},
	"Range":           {3, nil, foldRange},
	"ReduceProd":      {1, nil, onValues(foldProduct)},
	"Where":           {3, nil, pointwise(3, choose)},
	"Equal":           {2, nil, comparison(func(a, b float64) bool { return a == b })},
	"Less":            {2, nil, comparison(func(a, b float64) bool { return a < b })},
	"Greater":         {2, nil, comparison(func(a, b float64) bool { return a > b })},
	"Not":             {1, nil, unary(func(x float64) float64 { return wire.Truth(x == 0) })},
	"And":             {2, nil, reduction(math.Min)},
	"Or":              {2, nil, reduction(math.Max)},
	"Mod":             {2, nil, foldMod},
	"Pow":             {2, nil, reduction(math.Pow)},
	"Sqrt":            {1, nil, unary(math.Sqrt)},
	"Reciprocal":      {1, nil, unary(func(x float64) float64 { return 1 / x })},
	"Abs":             {1, nil, unary(math.Abs)},
	"Floor":           {1, nil, unary(math.Floor)},
	"Ceil":            {1, nil, unary(math.Ceil)},
	"Round":           {1, nil, unary(math.RoundToEven)},

	"QuantizeLinear":   {2, buildQuantize, onValues(foldQuantize)},
	"DequantizeLinear": {2, buildDequantize, foldDequantize},
	"QLinearConv":      {8, buildQLinearConv, nil},
	"QLinearMatMul":    {8, qlinear(2, buildMatMul), nil},

	// ONNX Runtime's quantizer emits these where the standard has no integer operator.
	"com.microsoft.QuantizeLinear":           {2, buildQuantize, onValues(foldQuantize)},
	"com.microsoft.DequantizeLinear":         {2, buildDequantize, foldDequantize},
	"com.microsoft.QGemm":                    {6, buildQGemm, nil},
	"com.microsoft.QLinearAdd":               {2, qlinear(2, arithmetic(graph.Add)), nil},
	"com.microsoft.QLinearMul":               {2, qlinear(2, arithmetic(graph.Mul)), nil},
	"com.microsoft.QLinearAveragePool":       {2, qlinear(1, pooling(graph.AvgPool)), nil},
	"com.microsoft.QLinearGlobalAveragePool": {2, qlinear(1, globalPooling(graph.GlobalAvgPool)), nil},
	"com.microsoft.QLinearLeakyRelu":         {2, qlinear(1, activation("LeakyRelu")), nil},
	"com.microsoft.QLinearSigmoid":           {2, qlinear(1, activation("Sigmoid")), nil},
	"com.microsoft.QLinearSoftmax":           {2, qlinear(1, softmax(graph.Softmax)), nil},
	"com.microsoft.QLinearConcat":            {5, buildQLinearConcat, nil},
}

func init() {
	for _, f := range function.All {
		if name := f.ONNX.Name; name != "" {
			operators[name] = operator{1, activation(name), operators[name].fold}
		}
	}
}

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

// operatorName gives the key of a node in operators.
func operatorName(n *pb.Node) string {
	if isStandard(n.GetDomain()) {
		return n.GetOp()
	}
	return n.GetDomain() + "." + n.GetOp()
}

// label gives what a viewer would show for a node, which need not have a name.
func label(n *pb.Node) string {
	if n.GetName() == "" && len(n.GetOutputs()) > 0 {
		return n.GetOutputs()[0]
	}
	return n.GetName()
}

// UnsupportedError gives the names of the nodes of each operator that cannot be imported.
type UnsupportedError map[string][]string

func (UnsupportedError) Error() string { return "it has operators that are not supported" }

// Operators lists those that are known.
func Operators() []string { return slices.Sorted(maps.Keys(operators)) }

// checkSupport finds all unsupported operators at once, before any of them can stop the import.
func checkSupport(g *pb.Graph) error {
	constant := map[string]bool{"": true}
	for _, t := range g.GetInitializers() {
		constant[t.GetName()] = true
	}
	unsupported := UnsupportedError{}
	for _, n := range g.GetNodes() {
		name := operatorName(n)
		folds := !slices.ContainsFunc(n.GetInputs(), func(in string) bool { return !constant[in] }) ||
			name == "Shape" || name == "Size" || name == "CastLike" && len(n.GetInputs()) > 0 && constant[n.GetInputs()[0]]
		if op := operators[name]; op.build == nil && (op.fold == nil || !folds) {
			unsupported[name] = append(unsupported[name], label(n))
		}
		for _, out := range n.GetOutputs() {
			constant[out] = folds || out == ""
		}
	}
	if len(unsupported) > 0 {
		return unsupported
	}
	return nil
}
