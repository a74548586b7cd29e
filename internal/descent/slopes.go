package descent

// These give dx from dy and the operand x or the result y. At a kink they agree with PyTorch.

func leakySlope(dx, dy, x []float32, slope float32) {
	for i := range dx {
		if dx[i] = dy[i]; !(x[i] > 0) {
			dx[i] *= slope
		}
	}
}

func preluSlope(dx, dy, x, slopes []float32) {
	for i := range dx {
		if dx[i] = dy[i]; !(x[i] > 0) {
			dx[i] *= slopes[i]
		}
	}
}

// negativeProduct gives the terms of the gradient of a PReLU's slope.
func negativeProduct(dst, dy, x []float32) {
	for i := range dst {
		if dst[i] = dy[i] * x[i]; x[i] > 0 {
			dst[i] = 0
		}
	}
}

func hardSigmoidSlope(dx, dy, y []float32, alpha float32) {
	for i := range dx {
		if dx[i] = dy[i] * alpha; !(y[i] > 0 && y[i] < 1) {
			dx[i] = 0
		}
	}
}

func hardSwishSlope(dx, dy, x []float32) {
	for i := range dx {
		slope := float32(x[i]*(1.0/3)) + 0.5
		switch {
		case !(x[i] > -3):
			slope = 0
		case !(x[i] < 3):
			slope = 1
		}
		dx[i] = dy[i] * slope
	}
}

func sigmoidSlope(dx, dy, y []float32) {
	for i := range dx {
		dx[i] = dy[i] * (y[i] * (1 - y[i]))
	}
}

func tanhSlope(dx, dy, y []float32) {
	for i := range dx {
		dx[i] = dy[i] * (1 - float32(y[i]*y[i]))
	}
}

func siluSlope(dx, dy, y, sigmoid []float32) {
	for i := range dx {
		dx[i] = dy[i] * (sigmoid[i] + float32(y[i]*(1-sigmoid[i])))
	}
}
