package accounting

import (
	"cmp"
	"context"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
	"github.com/ballast-sched/ballast/pkg/fairshare"
	"github.com/ballast-sched/ballast/pkg/pb"
)

// pageRows keeps a page of a report well within a message.
const pageRows = 10_000

// pageOf returns the rows of one page, and the first row of the next, or zero.
func pageOf[Row any](rows []Row, from uint32) (page []Row, next uint32) {
	if rows = rows[min(int(from), len(rows)):]; len(rows) > pageRows {
		return rows[:pageRows], from + pageRows
	}
	return rows, 0
}

func (s *session) shares(_ context.Context, _ string, request *pb.SharesRequest) (response *pb.SharesResponse, err error) {
	s.view(func(b *books) {
		for _, name := range request.GetAccounts() {
			if b.state.Accounts.Account(name) == nil && name != "root" {
				err = accounts.NotFound(name)
				return
			}
		}
		tree := b.meter.Tree(b.now())
		walk := treeWalk{users: setOf(request.GetUsers()), accounts: setOf(request.GetAccounts()), allAccounts: request.GetAllAccounts()}
		walk.visit(&tree.Root, 0, false)
		page, next := pageOf(walk.rows, request.GetFrom())
		response = &pb.SharesResponse{Next: next}
		for _, row := range page {
			response.Rows = append(response.Rows, row.describe(tree))
		}
	})
	return response, err
}

// treeWalk lists the nodes asked for, with the accounts above them.
type treeWalk struct {
	users, accounts nameSet
	allAccounts     bool
	rows            []treeRow
}

type treeRow struct {
	*fairshare.Node
	depth uint32
}

func (w *treeWalk) visit(node *fairshare.Node, depth uint32, within bool) {
	within = within || w.accounts.admits(cmp.Or(node.Account, "root"))
	at := len(w.rows)
	w.rows = append(w.rows, treeRow{node, depth})
	for _, child := range slices.SortedFunc(slices.Values(node.Children), func(a, b *fairshare.Node) int {
		return cmp.Or(cmp.Compare(a.Account, b.Account), cmp.Compare(a.User, b.User))
	}) {
		w.visit(child, depth+1, within)
	}
	if wanted := within && (w.users.admits(node.User) || w.allAccounts && node.User == ""); !wanted && depth > 0 && len(w.rows) == at+1 {
		w.rows = w.rows[:at]
	}
}

func (r treeRow) describe(tree *fairshare.Tree) *pb.ShareRow {
	row := &pb.ShareRow{
		Account: r.Account, User: r.User, Depth: r.depth, Shares: r.Shares, NormalizedShares: r.NormalizedShares(),
		Usage: r.Usage, EffectiveUsage: r.EffectiveUsage(), LevelFairshare: r.LevelFairshare,
	}
	if r.Usage > 0 {
		row.NormalizedUsage = r.Usage / tree.Root.Usage
	}
	if r.User != "" {
		row.Factor = float64(r.Rank) / float64(len(tree.Users))
	}
	return row
}
