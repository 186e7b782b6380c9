package rules

// recentKept is how many control requests, at least, are remembered for their retries.
const recentKept = 4096

type controlKey struct{ user, key string }

// recentControls remembers the outcomes of the last requests, in two generations.
type recentControls struct{ young, old map[controlKey]int }

func (c *recentControls) lookUp(key controlKey) (count int, found bool) {
	if count, found = c.young[key]; !found {
		count, found = c.old[key]
	}
	return count, found
}

func (c *recentControls) add(key controlKey, count int) {
	if key.key == "" {
		return
	}
	if c.young == nil || len(c.young) == recentKept {
		c.young, c.old = map[controlKey]int{}, c.young
	}
	c.young[key] = count
}
