package credentials

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/jwt/v2"

	"github.com/ballast-sched/ballast/pkg/bus"
	"github.com/ballast-sched/ballast/pkg/pb"
)

const serverTimeout = 5 * time.Second

// Publisher keeps the bus's accounts in step with the credentials in the job log.
type Publisher struct {
	Authority *Authority
	// Access finds the bus.
	Access bus.Access

	mutex sync.Mutex
	// done holds each credential as it was when the bus last had it.
	done map[string]*pb.Credential
}

// Publish gives the bus the accounts that it lacks, or has an older form of. all is called
// once no other Publish is under way, and returns every credential.
func (p *Publisher) Publish(ctx context.Context, all func() []*pb.Credential) error {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	var accounts []*jwt.AccountClaims
	var revokedHosts []*pb.Credential
	var hostsChanged bool
	current := map[string]*pb.Credential{}
	for _, credential := range all() {
		current[credential.GetId()] = credential
		switch changed := p.done[credential.GetId()] != credential; {
		case credential.OfHost() && credential.GetRevokedMs() != 0:
			revokedHosts, hostsChanged = append(revokedHosts, credential), hostsChanged || changed
		case changed && !credential.OfHost() && credential.GetKind() != pb.TokenCredential:
			accounts = append(accounts, p.Authority.ownAccount(credential))
		}
	}
	if hostsChanged {
		accounts = append(accounts, p.Authority.servicesAccount(revokedHosts))
	}
	if len(accounts) > 0 {
		if err := p.send(ctx, accounts); err != nil {
			return err
		}
	}
	p.done = current
	return nil
}

func (p *Publisher) send(ctx context.Context, accounts []*jwt.AccountClaims) error {
	file, err := newUser(p.Authority.system, func(claims *jwt.UserClaims) { claims.Name = "publisher" })
	if err != nil {
		return err
	}
	system, err := p.Access.With(file).Connect("credentials")
	if err != nil {
		return err
	}
	defer system.Close()
	for _, account := range accounts {
		if err := p.update(ctx, system, account); err != nil {
			return fmt.Errorf("account %s: %w", account.Name, err)
		}
	}
	return nil
}

func (p *Publisher) update(ctx context.Context, system *bus.Conn, account *jwt.AccountClaims) error {
	ctx, cancel := context.WithTimeout(ctx, serverTimeout)
	defer cancel()
	found, err := system.RequestWithContext(ctx, "$SYS.REQ.ACCOUNT."+account.Subject+".CLAIMS.LOOKUP", nil)
	if err != nil {
		return err
	}
	if held, err := jwt.DecodeAccountClaims(string(found.Data)); err == nil {
		if revision(held) >= revision(account) {
			return nil
		}
		// Servers that compare their accounts keep the one issued in the later second.
		time.Sleep(min(time.Until(time.Unix(held.IssuedAt+1, 0)), time.Second))
	}
	signed, err := account.Encode(p.Authority.operator)
	if err != nil {
		return err
	}
	answer, err := system.RequestWithContext(ctx, "$SYS.REQ.CLAIMS.UPDATE", []byte(signed))
	if err != nil {
		return err
	}
	var result struct{ Error *struct{ Description string } }
	if err := json.Unmarshal(answer.Data, &result); err != nil || result.Error == nil {
		return err
	}
	return errors.New(result.Error.Description)
}

func revision(account *jwt.AccountClaims) int {
	number, _ := strconv.Atoi(account.Description) // anything else is older than all
	return number
}
