package webhook

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ballast-sched/ballast/pkg/api"
	"github.com/ballast-sched/ballast/services/notifier/internal/feed"
)

// leastSecretLength is that of 24 bytes in base64, the least that Standard Webhooks allows.
const leastSecretLength = 32

type settings struct {
	URL    string   `toml:"url"`
	Secret string   `toml:"secret"`
	Types  []string `toml:"types"`
	Users  []string `toml:"users"`
}

// Load reads a TOML file with a table for each hook. Its errors quote none of the file, which holds secrets.
func Load(path string) ([]*Hook, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("BALLAST_WEBHOOKS: %w", err)
	}
	var tables map[string]settings
	err = toml.NewDecoder(strings.NewReader(strings.TrimPrefix(string(text), "\uFEFF"))).DisallowUnknownFields().Decode(&tables)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("%s:%d: there is no setting %s: a webhook has url, secret, types and users", path, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := malformed.Position()
		path = fmt.Sprint(path, ":", line)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w: write a [name] for each webhook, with its url and secret below", path, err)
	}
	var hooks []*Hook
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		hook, err := newHook(name, tables[name])
		if err != nil {
			return nil, fmt.Errorf("%s: webhook %q: %w", path, name, err)
		}
		hooks = append(hooks, hook)
	}
	return hooks, nil
}

func newHook(name string, given settings) (*Hook, error) {
	if name == "" || name == "mail" || len(name) > 64 || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return nil, errors.New("a name is up to 64 letters, digits, '-' and '_', and not \"mail\"")
	}
	address, err := url.Parse(given.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return nil, errors.New("its url is not a web address: write one like https://example.org/hook")
	}
	signer, err := standardwebhooks.NewWebhook(given.Secret)
	if err != nil || len(strings.TrimPrefix(given.Secret, "whsec_")) < leastSecretLength {
		return nil, errors.New("its secret is not 24 bytes or more in base64: make one with `openssl rand -base64 32`")
	}
	if len(given.Types) == 0 {
		given.Types = []string{string(api.JobEnded)}
	}
	types, err := feed.TypesNamed(given.Types)
	return &Hook{name: name, url: address, signer: signer, filter: feed.Filter{Types: types, Users: feed.SetOf(given.Users)}}, err
}
