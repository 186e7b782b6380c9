package policy

import "time"

// Priority weighs the terms that order the queue. Each term is its weight times a factor from 0 to 1.
type Priority struct {
	Age    float64 `toml:"age"`
	Size   float64 `toml:"size"`
	Length float64 `toml:"length"`
	// Predicted favours steps whose CPUs times predicted run time is small.
	Predicted float64 `toml:"predicted"`
	QOS       float64 `toml:"qos"`
	Class     float64 `toml:"class"`
	Fairshare float64 `toml:"fairshare"`

	// MaxAge is the wait at which the age factor reaches 1, and MaxLength the wall limit at which the length factor does.
	MaxAge    Duration `toml:"max_age"`
	MaxLength Duration `toml:"max_length"`
	// FavorSmall and FavorShort turn the size and length factors round.
	FavorSmall bool `toml:"favor_small"`
	FavorShort bool `toml:"favor_short"`
	// AgeGuard is the wait after which a step goes ahead of the weighted order. Zero turns it off.
	AgeGuard Duration `toml:"age_guard"`
	// Levels orders by the users' project levels before anything else.
	Levels bool `toml:"levels"`
}

func defaultPriority() Priority {
	const day = Duration(24 * time.Hour)
	return Priority{
		Age: 5000, Predicted: 10000, Fairshare: 2000, QOS: 10000, Class: 10000,
		MaxAge: 7 * day, MaxLength: 7 * day, AgeGuard: Duration(30 * time.Hour),
	}
}

func (p *Priority) check(c *checker) {
	c.amount("priority.age", p.Age, maxWeight)
	c.amount("priority.size", p.Size, maxWeight)
	c.amount("priority.length", p.Length, maxWeight)
	c.amount("priority.predicted", p.Predicted, maxWeight)
	c.amount("priority.qos", p.QOS, maxWeight)
	c.amount("priority.class", p.Class, maxWeight)
	c.amount("priority.fairshare", p.Fairshare, maxWeight)
	if p.MaxAge.Seconds() == 0 {
		c.fail("priority.max_age", "it must be at least a second: to ignore age, set age = 0")
	}
	if p.MaxLength.Seconds() == 0 {
		c.fail("priority.max_length", "it must be at least a second: to ignore length, set length = 0")
	}
}
