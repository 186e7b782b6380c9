// Package fairshare prices and decays usage, ranks users by Fair Tree and weighs the terms of a
// step's priority: see docs/fairshare.md. It does no I/O.
package fairshare

import (
	"math"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accounts"
)

// Node is an account, or one user's place in an account.
type Node struct {
	// Account is empty at the root, and User in an account's own node.
	Account, User string
	// Shares may be accounts.FromParent.
	Shares int64
	// Own is a user's usage, or the usage of an account's former members.
	Own      float64
	Children []*Node

	// Tree.Rank sets Usage, which adds the children's to Own, and the rest.
	Usage          float64
	LevelFairshare float64
	Rank           uint32

	// among is the account within which the node is ranked.
	among *Node
	// rivals are the nodes ranked within this account that are users or have any, best first.
	rivals      []*Node
	rivalShares int64
}

// NormalizedShares is the node's part of the shares of those it is ranked among.
func (n *Node) NormalizedShares() float64 {
	switch {
	case n.among == nil:
		return 1
	case n.Shares == accounts.FromParent:
		return n.among.NormalizedShares()
	case n.Shares == 0:
		return 0
	}
	return float64(n.Shares) / float64(n.among.rivalShares)
}

// EffectiveUsage is the node's part of the usage of those it is ranked among.
func (n *Node) EffectiveUsage() float64 {
	if n.among == nil {
		return 1
	}
	if n.Usage == 0 {
		return 0
	}
	return n.Usage / n.among.Usage
}

// Tree is accounts and users with their shares.
type Tree struct {
	Root Node
	// Users are in the order they were added.
	Users []*Node

	// left counts the users not yet ranked, and rank is the one being handed out.
	left, rank uint32
}

// Add puts an account, or with a user's name a member, under a parent.
func (t *Tree) Add(parent *Node, account, user string, shares int64) *Node {
	node := &Node{Account: account, User: user, Shares: shares, among: parent}
	if parent.Shares == accounts.FromParent {
		node.among = parent.among
	}
	parent.Children = append(parent.Children, node)
	node.among.rivalShares += max(shares, 0)
	if user == "" {
		return node
	}
	t.Users = append(t.Users, node)
	for at := node; at.among != nil; at = at.among {
		if at.among.rivals = append(at.among.rivals, at); len(at.among.rivals) > 1 {
			break
		}
	}
	return node
}

// Rank ranks the users from their count down, by the Fair Tree algorithm.
func (t *Tree) Rank() {
	t.Root.addUp()
	t.Root.weighChildren()
	t.left = uint32(len(t.Users))
	t.rank = t.left
	t.visit(t.Root.rivals)
}

func (n *Node) addUp() {
	n.Usage = n.Own
	for _, child := range n.Children {
		child.addUp()
		n.Usage += child.Usage
	}
}

func (n *Node) weighChildren() {
	for _, child := range n.Children {
		switch {
		case child.Shares == 0:
			child.LevelFairshare = 0
		case child.Shares == accounts.FromParent || child.Usage == 0:
			child.LevelFairshare = math.Inf(1)
		default:
			// One division, so that equal fractions come out equal.
			child.LevelFairshare = float64(float64(child.Shares)*child.among.Usage) / float64(float64(child.among.rivalShares)*child.Usage)
		}
		child.weighChildren()
	}
}

// visit ranks the users in and below some rivals. The best of them gets the rank being handed
// out, which is how a user comes to share one with the best user of a tied account.
func (t *Tree) visit(rivals []*Node) {
	slices.SortFunc(rivals, func(a, b *Node) int {
		if a.LevelFairshare > b.LevelFairshare {
			return -1
		}
		if a.LevelFairshare < b.LevelFairshare {
			return 1
		}
		return 0
	})
	for len(rivals) > 0 {
		var below []*Node
		for level := rivals[0].LevelFairshare; len(rivals) > 0 && rivals[0].LevelFairshare == level; rivals = rivals[1:] {
			switch node := rivals[0]; {
			case node.User != "":
				node.Rank = t.rank
				t.left--
			case below == nil:
				below = slices.Clip(node.rivals) // sorted in place unless another account ties
			default:
				below = append(below, node.rivals...)
			}
		}
		if below != nil {
			t.visit(below)
		}
		t.rank = t.left
	}
}
