package pmi

import "fmt"

// processMapping tells MPICH which ranks share a node, as runs of (first node, nodes, ranks on each).
// It is empty if that would be too long for a value, and MPICH then compares host names.
func processMapping(nodeOfRank []uint32) string {
	type block struct{ first, nodes, ranks uint32 }
	var blocks []block
	for start, end := 0, 0; start < len(nodeOfRank); start = end {
		for end < len(nodeOfRank) && nodeOfRank[end] == nodeOfRank[start] {
			end++
		}
		next := block{nodeOfRank[start], 1, uint32(end - start)}
		if last := len(blocks) - 1; last >= 0 && blocks[last].ranks == next.ranks && blocks[last].first+blocks[last].nodes == next.first {
			blocks[last].nodes++
		} else {
			blocks = append(blocks, next)
		}
	}
	text := []byte("(vector")
	for _, b := range blocks {
		if text = fmt.Appendf(text, ",(%d,%d,%d)", b.first, b.nodes, b.ranks); len(text)+1 >= maxValue {
			return ""
		}
	}
	return string(text) + ")"
}
