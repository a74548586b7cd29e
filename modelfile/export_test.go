package modelfile

// Sealed is for the tests that import infer, and so cannot be inside this package.
var Sealed = sealed
