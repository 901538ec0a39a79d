// Package concurrencytest has only tests and benchmarks. They hold the public packages to
// what a program that embeds them may count on: no goroutine outlives a call,
// GOMAXPROCS is obeyed, and concurrent calls neither disturb nor starve each other.
package concurrencytest
