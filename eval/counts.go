package eval

// Count says how often a class was the label, how often it was predicted, and how often both.
type Count struct{ Labels, Predicted, Correct int }

// Counts holds the Count of each class, and their sum.
type Counts struct {
	Classes []Count
	Total   Count
}

// Record counts one prediction among a number of classes.
func (c *Counts) Record(label, predicted, classes int) {
	if missing := classes - len(c.Classes); missing > 0 {
		c.Classes = append(c.Classes, make([]Count, missing)...)
	}
	c.Classes[label].Labels++
	c.Classes[predicted].Predicted++
	c.Total.Labels++
	c.Total.Predicted++
	if label == predicted {
		c.Classes[label].Correct++
		c.Total.Correct++
	}
}

// F1 is the harmonic mean of precision and recall.
func (c Count) F1() float64 { return ratio(2*c.Correct, c.Labels+c.Predicted) }

func ratio(part, whole int) float64 { return float64(part) / float64(max(whole, 1)) }
