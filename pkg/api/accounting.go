package api

import "github.com/ballast-sched/ballast/pkg/pb"

// The calls that the accounting service answers. Each shows all that was acknowledged before it was made.
var (
	History        = Method[*pb.HistoryRequest, *pb.JobsResponse]{"history"}
	Usage          = Method[*pb.UsageRequest, *pb.UsageResponse]{"usage"}
	Shares         = Method[*pb.SharesRequest, *pb.SharesResponse]{"shares"}
	Priorities     = Method[*pb.PrioritiesRequest, *pb.PrioritiesResponse]{"priorities"}
	Accounts       = Method[*pb.AccountsRequest, *pb.AccountsResponse]{"accounts"}
	Ledger         = Method[*pb.LedgerRequest, *pb.LedgerResponse]{"ledger"}
	ChangeAccounts = Method[*pb.AccountChanged, *pb.ChangeAccountsResponse]{"change-accounts"}
)
