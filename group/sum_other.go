//go:build !amd64 || purego

package group

func sumWide[T Number](_, _ []T) int { return 0 }
