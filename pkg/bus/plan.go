package bus

// Bookings is the topic on which a scheduler answers a pb.BookingsRequest.
const Bookings = "bookings"
