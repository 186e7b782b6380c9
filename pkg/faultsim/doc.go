// Package faultsim is a seeded, deterministic simulation of a cluster under faults. It has only tests.
//
// The dispatcher's rules, the matcher, the state with its snapshots, and the usage meter are the
// real ones. The bus, the log and the node agents are models that follow their protocols.
package faultsim
