package credentials

import (
	"bytes"
	"compress/zlib"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"strings"

	"github.com/nats-io/nkeys"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const (
	invitationPrefix   = "ballast1-"
	maxInvitationBytes = 1 << 20
)

// Invitation packs all that a host needs to find, trust and ask the bus into one word.
func Invitation(access bus.Access) (string, error) {
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	err := errors.Join(json.NewEncoder(writer).Encode([]string{access.URL, string(access.Credentials)}), writer.Close())
	return invitationPrefix + base64.RawURLEncoding.EncodeToString(packed.Bytes()), err
}

// ReadInvitation undoes Invitation. Blanks and line ends that a copy has gained are dropped.
func ReadInvitation(token string) (bus.Access, error) {
	refusal := errors.New("that is not a whole invitation: copy all that `ballast credentials invite` printed")
	encoded, known := strings.CutPrefix(strings.Join(strings.Fields(token), ""), invitationPrefix)
	reader, err := zlib.NewReader(base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(encoded)))
	if !known || err != nil {
		return bus.Access{}, refusal
	}
	var parts [2]string
	text, err := io.ReadAll(io.LimitReader(reader, maxInvitationBytes))
	if err != nil || json.Unmarshal(text, &parts) != nil {
		return bus.Access{}, refusal
	}
	return bus.Access{URL: parts[0], Credentials: []byte(parts[1])}, nil
}

// Join trades an invitation for a host's own access. The host's key never leaves it.
func Join(ctx context.Context, invitation bus.Access, host string, hostKey nkeys.KeyPair) (bus.Access, error) {
	conn, err := invitation.Connect("join")
	if err != nil {
		return bus.Access{}, err
	}
	defer conn.Close()
	response, err := bus.Call[*pb.JoinResponse](ctx, conn, bus.Join(Invited), &pb.JoinRequest{Host: host, PublicKey: keyOf(hostKey, nil).public})
	if err != nil {
		return bus.Access{}, err
	}
	file, err := File(response.GetJwt(), hostKey)
	return invitation.With(file), err
}
