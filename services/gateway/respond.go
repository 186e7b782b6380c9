package gateway

import (
	"net/http"
	"strconv"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// contentType is that of the request and of its answer.
func contentType(r *http.Request) string {
	if r.Header.Get("Content-Type") == api.Protobuf {
		return api.Protobuf
	}
	return "application/json"
}

func respond(w http.ResponseWriter, r *http.Request, status int, body []byte) {
	w.Header().Set("Content-Type", contentType(r))
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_, _ = w.Write(body) // fails only if the caller has gone
}

func refuse(w http.ResponseWriter, r *http.Request, err error) {
	wire := pb.AsError(err)
	body, _ := api.Marshal(contentType(r), wire) // at worst, the status goes alone
	respond(w, r, statusOf(wire.GetCode()), body)
}

func statusOf(code pb.ErrorCode) int {
	switch code {
	case pb.Invalid:
		return http.StatusBadRequest
	case pb.NotFound:
		return http.StatusNotFound
	case pb.Denied:
		return http.StatusForbidden
	case pb.OverLimit:
		return http.StatusUnprocessableEntity
	case pb.Unavailable:
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
