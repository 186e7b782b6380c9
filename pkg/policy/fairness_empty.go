package policy

func defaultFairness() Fairness { return Fairness{} }

func (f *Fairness) check() error { return nil }
