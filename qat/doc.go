// Package qat has the few calls that take a float network to an int8 one.
//
//	prepared, err := qat.Prepare(model)                 // fuse layers and insert observers
//	err = qat.Train(ctx, prepared, set, qat.Epochs(3))  // or qat.Calibrate, which needs no labels
//	converted, err := qat.Convert(prepared)             // gives the same bits as prepared
//	err = converted.Save("int8.safetensors")            // for package infer
//
// Wherever a call takes a model of any type, that is a *Model, a *graph.Graph, a Gorgonia, or a module
// written with package nn. Prepare and Convert give a new model; Train and Calibrate change the one that they
// are given.
//
// Packages prepare, train and convert have the finer controls, and work on Model.Graph.
package qat
