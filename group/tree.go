package group

// The radixes of the two trees.
const (
	// The wide tree carries headers and short vectors, for which the hops count.
	wide = 8
	// The narrow tree carries long vectors, for which each rank's share of the copying counts.
	narrow = 2
)

// A place is a rank's position in a k-nomial tree.
type place struct {
	root     int
	parent   int   // noRank at the root
	children []int // from the smallest subtree to the largest; nil until locate
}

const noRank = -1

// locate finds a rank's place in the tree with the given root. Counting ranks
// from the root in base radix, a rank's parent has its last non-zero digit cleared.
func (p *place) locate(rank, size, root, radix int) *place {
	if p.children != nil && p.root == root {
		return p
	}
	if p.children == nil {
		p.children = []int{}
	}
	p.root, p.parent, p.children = root, noRank, p.children[:0]
	self := (rank - root + size) % size
	for weight := 1; weight < size; weight *= radix {
		if digit := self / weight % radix; digit != 0 {
			p.parent = (self - digit*weight + root) % size
			break
		}
		for child := self + weight; child < min(size, self+radix*weight); child += weight {
			p.children = append(p.children, (child+root)%size)
		}
	}
	return p
}

func (g *Group) widePlace(root int) *place {
	return g.collective.wide.locate(g.rank, g.size, root, wide)
}

func (g *Group) narrowPlace(root int) *place {
	return g.collective.narrow.locate(g.rank, g.size, root, narrow)
}
