package bus

// Events is where a user's events of a type, such as "job.ended", are announced as CloudEvents JSON.
func Events(user Token, eventType string) Subject { return owned("events", user, eventType) }
