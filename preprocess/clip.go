package preprocess

// clipStart gives where a clip of a length begins in a sound. That is the middle, unless it is quiet or cuts the only
// event short: then the clip is centred on the loudest part.
func clipStart(sound []float32, length int) int {
	spare := len(sound) - length
	if spare <= 0 {
		return 0
	}
	var sum float64
	for _, v := range sound {
		sum += float64(v)
	}
	offset := sum / float64(len(sound)) // a cheap microphone's, which is not heard
	power := func(i int) float64 {
		v := float64(sound[i]) - offset
		return float64(v * v) // not fused with a sum, so that every CPU picks the same clip
	}
	var total, window, middle, most float64
	loudest := 0
	for i := range sound {
		total, window = total+power(i), window+power(i)
		start := i + 1 - length
		if start < 0 {
			continue
		}
		if window > most {
			most, loudest = window, start
		}
		if start == spare/2 {
			middle = window
		}
		window -= power(start)
	}
	if quiet, cut := middle < most/4, middle < 0.9*most && total < 1.5*most; most == 0 || !quiet && !cut {
		return spare / 2
	}
	var moment float64
	for i := range length {
		moment += float64(float64(i) * power(loudest+i))
	}
	return min(max(loudest+int(moment/most)+1-length/2, 0), spare)
}
