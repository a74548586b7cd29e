package importer

import (
	"maps"
	"math"
	"slices"

	"github.com/qatkit/qatkit/graph"
	"github.com/qatkit/qatkit/graph/size"
	"github.com/qatkit/qatkit/onnx/internal/pb"
	"github.com/qatkit/qatkit/onnx/internal/wire"
	"github.com/qatkit/qatkit/quant"
	"github.com/qatkit/qatkit/quant/function"
)

// builder adds the nodes for an operator to the graph.
type builder func(c *call) *value

// operator says how an ONNX operator is imported. One without build is supported on constants and shapes only.
// Fold computes it on constants, in the file's own types, and follow on those that depend on sizes.
type operator struct {
	needs  int // the inputs that must be there
	build  builder
	fold   folder
	follow follower
}

// operators is filled by init, since recipes read it.
var operators = map[string]operator{}

func init() {
	for _, table := range []map[string]operator{layerOperators(), pointwiseOperators(), movementOperators(), quantizedOperators()} {
		maps.Copy(operators, table)
	}
	for _, f := range function.All {
		if name := f.ONNX.Name; name != "" {
			operators[name] = operator{1, activation(name), operators[name].fold, operators[name].follow}
		}
	}
}

func layerOperators() map[string]operator {
	return map[string]operator{
		"Conv":               {2, convolution(graph.Conv), nil, nil},
		"ConvTranspose":      {2, convolution(graph.ConvTranspose), nil, nil},
		"Gemm":               {2, spelled(spellGemm), nil, nil},
		"MatMul":             {2, spelled(spellMatMul), nil, nil},
		"BatchNormalization": {5, buildBatchNorm, nil, nil},
		"Attention":          {3, spelled(spellAttention), nil, nil},
		"PRelu":              {2, spelled(spellPReLU), nil, nil},
		"LSTM":               {3, recurrent(graph.LSTM), nil, nil},
		"GRU":                {3, recurrent(graph.GRU), nil, nil},

		// ONNX Runtime writes these into the files that it has optimized.
		"com.microsoft.FusedConv": {2, spelled(spellFusedConv), nil, nil},
		"com.microsoft.FusedGemm": {2, spelled(spellFusedGemm), nil, nil},

		"LayerNormalization":    {2, spelled(spellLayerNorm), nil, nil},
		"RMSNormalization":      {2, spelled(spellRMSNorm), nil, nil},
		"GroupNormalization":    {3, spelled(spellGroupNorm), nil, nil},
		"InstanceNormalization": {3, spelled(spellGroupNorm), nil, nil},
		"LpNormalization":       {1, spelled(spellLpNorm), nil, nil},
		"Softmax":               {1, softmax(graph.Softmax), nil, nil},
		"LogSoftmax":            {1, softmax(graph.LogSoftmax), nil, nil},

		"MaxPool":           {1, pooling(graph.MaxPool), nil, nil},
		"AveragePool":       {1, pooling(graph.AvgPool), nil, nil},
		"GlobalMaxPool":     {1, globalPooling(graph.GlobalMaxPool), nil, nil},
		"GlobalAveragePool": {1, globalPooling(graph.GlobalAvgPool), nil, nil},
		"Resize":            {1, buildResize, nil, nil},
		"Upsample":          {1, buildResize, nil, nil},
		"GridSample":        {2, buildGridSample, nil, nil},

		"ReduceSum":       {1, reducing(graph.ReduceSum, "", ""), nil, nil},
		"ReduceMean":      {1, reducing(graph.ReduceMean, "", ""), nil, nil},
		"ReduceMin":       {1, reducing(graph.ReduceMin, "", ""), nil, nil},
		"ReduceMax":       {1, reducing(graph.ReduceMax, "", ""), nil, nil},
		"ReduceL1":        {1, reducing(graph.ReduceSum, "Abs", ""), nil, nil},
		"ReduceL2":        {1, reducing(graph.ReduceSum, "Pow", "Sqrt"), nil, nil},
		"ReduceSumSquare": {1, reducing(graph.ReduceSum, "Pow", ""), nil, nil},
		"ReduceProd":      {1, nil, onValues(foldProduct), followProduct},
		"ArgMax":          {1, spelled(spellArgMax), nil, nil},
		"ArgMin":          {1, spelled(spellArgMax), nil, nil},
		"TopK":            {1, spelled(spellTopK), nil, nil},
		"CumSum":          {2, spelled(spellCumSum), nil, nil},

		"NonMaxSuppression": {2, spelled(spellNMS), nil, nil},
	}
}

func pointwiseOperators() map[string]operator {
	minus := func(a, b size.Expr) size.Expr { return size.Apply("+", a, negative(b)) }
	return map[string]operator{
		"Relu":     {1, buildReLU, nil, nil},
		"Clip":     {1, spelled(spellClip), foldClip, nil},
		"Swish":    {1, spelled(spellSwish), nil, nil},
		"Selu":     {1, spelled(spellSELU), nil, nil},
		"Softsign": {1, spelled(spellSoftsign), nil, nil},
		"Dropout":  {1, buildDropout, foldDropout, nil},
		"Identity": {1, buildIdentity, foldIdentity, moving(1)},
		"Cast":     {1, buildCast, foldCast, each(converted)},
		"CastLike": {2, spelled(spellCastLike), nil, nil},

		"Add": {2, arithmetic(graph.Add), reduction(graph.Add, plus), followWord("+")},
		"Sum": {1, arithmetic(graph.Add), reduction(graph.Add, plus), followWord("+")},
		"Sub": {2, arithmetic(graph.Sub), reduction(graph.Sub, func(a, b float64) float64 { return a - b }), followAll(minus)},
		"Mul": {2, arithmetic(graph.Mul), reduction(graph.Mul, times), followWord("*")},
		"Div": {2, arithmetic(graph.Div), reduction(graph.Div, func(a, b float64) float64 { return a / b }), each(quotient)},
		"Mod": {2, buildMod, foldMod, each(remainder)},
		"Neg": {1, spelled(spellNeg), unary(func(x float64) float64 { return -x }), followOne(negative)},
		"Pow": {2, spelled(spellPow), reduction(graph.Pow, math.Pow), nil},
		"Max": {1, extreme(graph.Maximum), reduction(graph.Maximum, math.Max), followAll(size.Max)},
		"Min": {1, extreme(graph.Minimum), reduction(graph.Minimum, math.Min), followAll(size.Min)},

		// These get their builders from package function.
		"Exp":        {fold: unary(quant.Exp)},
		"Sqrt":       {fold: unary(math.Sqrt), follow: followOne(func(x size.Expr) size.Expr { return size.Apply("sqrt", x) })},
		"Reciprocal": {fold: unary(func(x float64) float64 { return 1 / x }), follow: followOne(func(x size.Expr) size.Expr { return size.Apply("/", one, x) })},
		"Abs":        {fold: unary(math.Abs), follow: followOne(func(x size.Expr) size.Expr { return size.Max(x, negative(x)) })},
		"Floor":      {fold: unary(math.Floor), follow: followOne(func(x size.Expr) size.Expr { return size.Apply("floor", x) })},
		"Ceil":       {fold: unary(math.Ceil), follow: followOne(ceiling)},
		"Round":      {fold: unary(math.RoundToEven)},

		"Where": {3, spelled(spellWhere), onValues(foldWhere), each(func(_ *call, _ wire.Element, x size.Shape) size.Expr { return size.If(x[0], x[1], x[2]) })},
		"Equal": {2, comparing(graph.Equal), comparison(graph.Equal, func(a, b float64) bool { return a == b }), followAll(size.Equal)},
		"Less":  {2, comparing(graph.Less), comparison(graph.Less, func(a, b float64) bool { return a < b }), followAll(size.Less)},
		"LessOrEqual": {2, comparing(graph.LessOrEqual), comparison(graph.LessOrEqual, func(a, b float64) bool { return a <= b }),
			followAll(func(a, b size.Expr) size.Expr { return size.Equal(size.Less(b, a), zero) })},
		"Greater":        {2, spelled(func(c *call) *value { return c.op("Less", c.in[1], c.in[0]) }), nil, nil},
		"GreaterOrEqual": {2, spelled(func(c *call) *value { return c.op("LessOrEqual", c.in[1], c.in[0]) }), nil, nil},
		"Not":            {1, spelled(func(c *call) *value { return c.op("Equal", c.in[0], 0.0) }), nil, nil},
		"And":            {2, spelled(func(c *call) *value { return c.op("Min", c.in[0], c.in[1]) }), nil, nil},
		"Or":             {2, spelled(func(c *call) *value { return c.op("Max", c.in[0], c.in[1]) }), nil, nil},
		"Xor":            {2, spelled(func(c *call) *value { return c.op("Not", c.op("Equal", c.in[0], c.in[1])) }), nil, nil},
		"IsNaN":          {1, spelled(func(c *call) *value { return c.op("Not", c.op("Equal", c.in[0], c.in[0])) }), nil, nil},

		"BitwiseAnd": {2, arithmetic(graph.BitwiseAnd), nil, nil},
		"BitwiseOr":  {2, arithmetic(graph.BitwiseOr), nil, nil},
		"BitwiseXor": {2, arithmetic(graph.BitwiseXor), nil, nil},
		"BitwiseNot": {1, spelled(func(c *call) *value { return c.op("BitwiseXor", c.in[0], -1.0) }), nil, nil},
		"BitShift":   {2, buildShift, nil, nil},
	}
}

func movementOperators() map[string]operator {
	return map[string]operator{
		"Concat":         {1, buildConcat, onValues(foldConcat), moving(math.MaxInt)},
		"Slice":          {1, buildSlice, onValues(foldSlice), moving(1)},
		"Split":          {1, spelled(spellSplit), nil, nil},
		"Gather":         {2, spelled(spellGather), onValues(foldGather), moving(1)},
		"GatherElements": {2, spelled(spellGatherElements), nil, nil},
		"GatherND":       {2, spelled(spellGatherND), nil, nil},
		"ScatterND":      {3, spelled(spellScatter), nil, nil},
		"Pad":            {1, buildPad, nil, nil},
		"Transpose":      {1, buildTranspose, foldTranspose, moving(1)},
		"Expand":         {2, buildExpand, onValues(foldExpand), moving(1)},
		"Tile":           {2, spelled(spellTile), nil, nil},
		"Trilu":          {1, spelled(spellTrilu), nil, nil},
		"DepthToSpace":   {1, shuffling(graph.PixelShuffle), nil, nil},
		"SpaceToDepth":   {1, shuffling(graph.PixelUnshuffle), nil, nil},
		"Reshape":        shaping(2, reshaped),
		"Flatten":        {1, buildFlatten, shaping(1, flattened).fold, moving(1)},
		"Squeeze":        {1, buildSqueeze, shaping(1, squeezed).fold, moving(1)},
		"Unsqueeze":      shaping(1, unsqueezed),

		"Shape":           {1, buildShape, nil, nil},
		"Size":            {1, buildSize, nil, nil},
		"Constant":        {0, nil, foldConstant, nil},
		"ConstantOfShape": {1, spelled(spellConstantOfShape), nil, nil},
		"Range":           {3, spelled(spellRange), foldRange, nil},

		"If":                 {1, buildIf, nil, nil},
		"Loop":               {0, spelled(spellLoop), nil, nil},
		"SequenceEmpty":      {0, spelled(spellSequence), nil, nil},
		"SequenceConstruct":  {1, spelled(spellSequence), nil, nil},
		"SequenceInsert":     {2, spelled(spellInsert), nil, nil},
		"SequenceAt":         {2, spelled(spellItem), nil, nil},
		"SplitToSequence":    {1, spelled(spellSplitToList), nil, nil},
		"ConcatFromSequence": {1, spelled(spellJoin), nil, nil},
	}
}

func quantizedOperators() map[string]operator {
	return map[string]operator{
		"QuantizeLinear":   {2, buildQuantize, onValues(foldQuantize), nil},
		"DequantizeLinear": {2, buildDequantize, foldDequantize, nil},
		roundedWeights:     {2, nil, foldDequantize, nil},
		"QLinearConv":      {8, buildQLinearConv, nil, nil},
		"QLinearMatMul":    {8, qlinear(2, spelled(spellMatMul)), nil, nil},

		// ONNX Runtime's quantizer emits these where the standard has no integer operator.
		"com.microsoft.QuantizeLinear":           {2, buildQuantize, onValues(foldQuantize), nil},
		"com.microsoft.DequantizeLinear":         {2, buildDequantize, foldDequantize, nil},
		"com.microsoft.QGemm":                    {6, buildQGemm, nil, nil},
		"com.microsoft.QLinearAdd":               {2, qlinear(2, arithmetic(graph.Add)), nil, nil},
		"com.microsoft.QLinearMul":               {2, qlinear(2, arithmetic(graph.Mul)), nil, nil},
		"com.microsoft.QLinearAveragePool":       {2, qlinear(1, pooling(graph.AvgPool)), nil, nil},
		"com.microsoft.QLinearGlobalAveragePool": {2, qlinear(1, globalPooling(graph.GlobalAvgPool)), nil, nil},
		"com.microsoft.QLinearLeakyRelu":         {2, qlinear(1, activation("LeakyRelu")), nil, nil},
		"com.microsoft.QLinearSigmoid":           {2, qlinear(1, activation("Sigmoid")), nil, nil},
		"com.microsoft.QLinearSoftmax":           {2, qlinear(1, softmax(graph.Softmax)), nil, nil},
		"com.microsoft.QLinearConcat":            {5, buildQLinearConcat, nil, nil},
		"com.microsoft.QLinearWhere":             {9, buildQLinearWhere, nil, nil},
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

// UnsupportedError gives the names of the nodes of each operator that cannot be imported, and a cut that leaves them out.
type UnsupportedError struct {
	Nodes map[string][]string
	Cut
}

func (UnsupportedError) Error() string { return "it has operators that are not supported" }

// Operators lists those that are known.
func Operators() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(operators)), func(name string) bool { return name == roundedWeights })
}

// checkSupport finds all unsupported operators at once, before any of them can stop the import.
func checkSupport(g *pb.Graph) error {
	computed, unsupported := computedTensors(g), map[string][]string{}
	var left []*pb.Node
	for _, outer := range g.GetNodes() {
		for _, n := range wire.AllNodes(&pb.Graph{Nodes: []*pb.Node{outer}}) {
			name := operatorName(n)
			if op := operators[name]; op.build == nil && (op.fold == nil || slices.ContainsFunc(n.GetInputs(), func(in string) bool { return computed[in] })) {
				unsupported[name], left = append(unsupported[name], label(n)), append(left, outer)
			}
		}
	}
	if len(unsupported) > 0 {
		return UnsupportedError{unsupported, cutAround(g, left...)}
	}
	return nil
}
