package main

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"github.com/ballast-sched/ballast/pkg/accountfile"
	"github.com/ballast-sched/ballast/pkg/pb"
	"github.com/ballast-sched/ballast/pkg/simulator"
	"github.com/ballast-sched/ballast/pkg/swf"
)

// withAccounts gives a replay the accounts of a file, with their shares and levels. The log's
// header names its users, and its groups, which are the accounts that its jobs are charged to.
func withAccounts(config *simulator.Config, path string, log *swf.Log) error {
	users, groups := log.Names("User"), log.Names("Group")
	if len(users) == 0 {
		return errors.New("--accounts needs a log whose header names its users, as in \"; User: 1 ann\": make it with `ballast swf export --names`")
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	changes, err := accountfile.Read(path, file, &pb.AccountsResponse{Period: 197001})
	if err != nil {
		return err
	}
	simulated := map[string]string{}
	for number, name := range users {
		simulated[name] = simulator.UserName(number)
	}
	// Hours are left out: a replay keeps no balances.
	changes = slices.DeleteFunc(changes, func(change *pb.AccountChange) bool { return change.GetEntry() != nil })
	for _, change := range changes {
		if member := change.GetSetMember(); member != nil {
			// A member with no job in the log must not be taken for one of its users.
			member.User = cmp.Or(simulated[member.GetUser()], "idle "+member.GetUser())
		}
	}
	config.Events = append(config.Events, &pb.Event{Fact: &pb.Event_AccountChanged{AccountChanged: &pb.AccountChanged{Changes: changes}}})
	describe := config.Describe
	config.Describe = func(record *swf.Record, request *pb.Request) {
		if request.Account = groups[record.Group]; describe != nil {
			describe(record, request)
		}
	}
	return nil
}
