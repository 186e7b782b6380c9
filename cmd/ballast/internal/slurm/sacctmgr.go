package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ballast-sched/ballast/cmd/ballast/internal/cli"
	"github.com/ballast-sched/ballast/pkg/client"
	"github.com/ballast-sched/ballast/pkg/getopt"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/policy"
)

type sacctmgr struct {
	site
	style                  reportStyle
	withAssociations       bool
	users, accounts, names []string
	format                 string
}

// association is a line of sacctmgr. What it is not about is nil.
type association struct {
	account        *pb.AccountInfo
	member         *pb.MemberInfo
	defaultAccount string
	qos            string
}

func sacctmgrCommand() *cli.Command {
	s := &sacctmgr{}
	return &cli.Command{
		Use: "sacctmgr [OPTIONS] show account|user|association|qos|cluster [NAME] [CONDITIONS]", Short: "Show accounts, their members and qualities of service",
		Example: "  sacctmgr show association user=$USER format=Account%20,Share\n  sacctmgr -nP show qos format=Name,Priority",
		Options: append(s.style.options(),
			getopt.Flag("-s, --associations", "one line for each account of a user, or member of an account", &s.withAssociations),
			getopt.Ignored("-i, -Q, -r, -v, --immediate, --quiet, --readonly, --verbose"),
		),
		Run: s.run,
	}
}

func (s *sacctmgr) run(ctx context.Context, words, _ []string) error {
	if len(words) < 2 {
		return errors.New("say what to show, as in `sacctmgr show account`")
	}
	if _, err := keyword(words[0], "show", "list"); err != nil {
		return fmt.Errorf("%w: accounts are changed with `ballast account`", err)
	}
	entity, err := keyword(words[1], "accounts", "associations", "users", "qos", "clusters")
	if err := cmp.Or(err, s.readConditions(words[2:])); err != nil {
		return err
	}
	c := client.Default()
	if s.site, err = loadSite(ctx, c); err != nil {
		return err
	}
	lines, format, err := s.lines(ctx, c, entity)
	if err != nil {
		return err
	}
	table, err := newReport(s.style, s.fields(), cmp.Or(s.format, format))
	if err != nil {
		return err
	}
	for _, line := range lines {
		table.add(line)
	}
	return table.out.Flush()
}

func (s *sacctmgr) readConditions(words []string) error {
	for _, word := range words {
		key, value, keyed := strings.Cut(word, "=")
		if !keyed {
			switch strings.ToLower(word) {
			case "withassoc", "withassociations":
				s.withAssociations = true
			case "where", "tree":
			default:
				s.names = append(s.names, getopt.Split(word)...)
			}
			continue
		}
		switch key, err := keyword(key, "format", "users", "accounts", "names", "clusters"); key {
		case "format":
			s.format = value
		case "users":
			s.users = append(s.users, getopt.Split(value)...)
		case "accounts":
			s.accounts = append(s.accounts, getopt.Split(value)...)
		case "names":
			s.names = append(s.names, getopt.Split(value)...)
		case "":
			return err
		}
	}
	return nil
}

func (s *sacctmgr) lines(ctx context.Context, c *client.Client, entity string) (lines []association, format string, err error) {
	switch entity {
	case "clusters":
		return []association{{}}, "Cluster", nil
	case "qos":
		for _, name := range slices.Sorted(maps.Keys(s.policy.QOS)) {
			if among(s.names, name) {
				lines = append(lines, association{qos: name})
			}
		}
		return lines, "Name,Priority,UsageFactor,MaxWall,MaxJobsPU,MaxSubmitPU", nil
	case "users":
		s.users = append(s.users, s.names...)
	default:
		s.accounts = append(s.accounts, s.names...)
	}
	if lines, err = s.associations(ctx, c); err != nil {
		return nil, "", err
	}
	switch entity {
	case "users":
		lines = slices.DeleteFunc(lines, func(a association) bool { return a.member == nil })
		slices.SortStableFunc(lines, func(a, b association) int { return strings.Compare(a.member.GetUser(), b.member.GetUser()) })
		if s.withAssociations {
			return lines, "User,DefaultAccount,Admin,Cluster,Account,Partition,Share,QOS", nil
		}
		return slices.CompactFunc(lines, func(a, b association) bool { return a.member.GetUser() == b.member.GetUser() }), "User,DefaultAccount,Admin", nil
	case "accounts":
		if s.withAssociations {
			return lines, "Account,Descr,Org,Cluster,ParentName,User,Share,QOS", nil
		}
		return slices.CompactFunc(lines, func(a, b association) bool { return a.account == b.account }), "Account,Descr,Org", nil
	}
	return lines, "Cluster,Account,User,Partition,Share,QOS", nil
}

func (s *sacctmgr) associations(ctx context.Context, c *client.Client) (lines []association, err error) {
	response, err := c.Accounts(ctx, &pb.AccountsRequest{Users: s.users})
	defaults := map[string]string{}
	for _, account := range response.GetAccounts() {
		wanted := among(s.accounts, account.GetName())
		if wanted && len(s.users) == 0 {
			lines = append(lines, association{account: account})
		}
		for _, member := range account.GetMembers() {
			if member.GetDefault() {
				defaults[member.GetUser()] = account.GetName()
			}
			if wanted {
				lines = append(lines, association{account: account, member: member})
			}
		}
	}
	for i := range lines {
		lines[i].defaultAccount = defaults[lines[i].member.GetUser()]
	}
	return lines, err
}

func (s *sacctmgr) fields() []reportField[association] {
	type line = association
	blank := func(line) string { return "" }
	share := func(a line) string {
		shares := a.account.GetShares()
		if a.member != nil {
			shares = a.member.GetShares()
		}
		return either(shares > 0, number(shares), "parent")
	}
	limit := func(get func(*policy.Level) *int64) func(line) string {
		return func(a line) string {
			if n := get(s.level(a)); n != nil && *n != policy.Unlimited {
				return number(*n)
			}
			return ""
		}
	}
	running := limit(func(l *policy.Level) *int64 { return l.EachUser.RunningJobs })
	queued := limit(func(l *policy.Level) *int64 { return l.EachUser.QueuedJobs })
	defaultAccount := func(a line) string { return a.defaultAccount }
	return []reportField[line]{
		{"Cluster", -10, func(line) string { return s.GetCluster() }},
		{"Account", -10, func(a line) string { return a.account.GetName() }},
		{"User", -10, func(a line) string { return a.member.GetUser() }},
		{"Name", -10, func(a line) string { return cmp.Or(a.qos, a.member.GetUser(), a.account.GetName()) }},
		{"DefaultAccount", -14, defaultAccount},
		{"Def Acct", -10, defaultAccount},
		{"Admin", -9, func(a line) string { return either(s.policy.IsAdmin(a.member.GetUser()), "Administrator", "None") }},
		{"Descr", -20, func(a line) string { return a.account.GetDescription() }},
		{"Description", -20, func(a line) string { return a.account.GetDescription() }},
		{"Org", -20, func(a line) string { return a.account.GetParent() }},
		{"ParentName", -10, func(a line) string { return either(a.member == nil, cmp.Or(a.account.GetParent(), "root"), "") }},
		{"Partition", -10, blank}, // a membership holds for every class
		{"Share", -9, share},
		{"Fairshare", -9, share},
		{"QOS", -20, s.qualities},
		{"Priority", -10, func(a line) string { return number(cmp.Or(s.policy.QOS[a.qos], &policy.QOS{}).Priority) }},
		{"UsageFactor", -11, func(a line) string { return fmt.Sprintf("%f", s.policy.UsageFactor(a.qos)) }},
		{"MaxWall", -11, func(a line) string {
			if wall := s.level(a).Job.Wall; wall != nil {
				return limitText(wall.Seconds(), clock, "")
			}
			return ""
		}},
		{"MaxJobs", -7, running},
		{"MaxJobsPU", -9, running},
		{"MaxSubmit", -9, queued},
		{"MaxSubmitPU", -11, queued},
		{"GrpJobs", -7, limit(func(l *policy.Level) *int64 { return l.Total.RunningJobs })},
	}
}

// level holds the limits set on the line's own quality of service, user or account.
func (s *sacctmgr) level(a association) *policy.Level {
	limits := &s.policy.Limits
	return cmp.Or(limits.QOS[a.qos], limits.User[a.member.GetUser()], limits.Account[a.account.GetName()], &policy.Level{})
}

func (s *sacctmgr) qualities(a association) string {
	var names []string
	for name, qos := range s.policy.QOS {
		if len(qos.Users)+len(qos.Accounts) == 0 || slices.Contains(qos.Users, a.member.GetUser()) || slices.Contains(qos.Accounts, a.account.GetName()) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}
