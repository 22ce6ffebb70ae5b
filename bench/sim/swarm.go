package sim

import (
	"strconv"

	"github.com/pogokv/pogokv/placement"
)

// cellBytes is small enough that slots run out before bytes do.
const cellBytes = 100

// A swarm is the policy that does, at once and without fail, what placement asks.
type swarm struct {
	*cluster
	names    []string            // By key.
	colonies []*placement.Colony // By node, as is the next.
	ledgers  []*placement.Ledger
}

func newSwarm(c *cluster, params placement.Params) *swarm {
	s := &swarm{cluster: c}
	for key := range c.homes {
		s.names = append(s.names, strconv.Itoa(key))
	}
	for range c.nodes {
		s.colonies = append(s.colonies, placement.NewColony(params))
		s.ledgers = append(s.ledgers, placement.NewLedger(placement.MaxLedgerCells))
	}
	return s
}

func idOf(node int) placement.Node { return placement.Node(node + 1) }

func keyOf(name string) int {
	key, _ := strconv.Atoi(name) // Placement returns only the names that it was given.
	return key
}

func (s *swarm) served(o op) {
	if o.write {
		s.write(o.node, o.key)
	} else {
		s.read(o.node, o.key)
	}
}

func (s *swarm) read(node, key int) {
	name, keeper, colony := s.names[key], s.keepers[key], s.colonies[node]
	ledger, now, copies := s.ledgers[keeper], s.colonies[keeper].Clock(), len(s.holders[key])
	switch {
	case node == keeper:
		colony.Use(name, 1)
		ledger.Read(now, name, idOf(node), copies, placement.Bid{})
	case s.holds(node, key):
		colony.Use(name, 1)
	default:
		s.colonies[keeper].Events(1)
		if ledger.Read(now, name, idOf(node), copies, colony.Ask(name)) && colony.AddCopy(name, cellBytes) {
			s.addCopy(node, key)
		}
	}
}

func (s *swarm) write(node, key int) {
	name, keeper := s.names[key], s.keepers[key]
	if node == keeper {
		s.colonies[node].Use(name, 1)
	} else {
		s.colonies[node].Events(1)
		s.colonies[keeper].Events(1)
	}
	s.ledgers[keeper].Write(s.colonies[keeper].Clock(), name, idOf(node), idOf(node), idOf(keeper))
	others := s.otherHolders(op{node: node, key: key})
	s.dropStale(key, func(holder int) bool {
		if holder == node {
			return s.colonies[holder].Refresh(name, cellBytes, 1, 0)
		}
		return s.colonies[holder].Refresh(name, cellBytes, 1, others)
	})
}

func (s *swarm) round() {
	for node, colony := range s.colonies {
		plan := colony.Learn(roundEvery)
		for _, name := range plan.Superfluous {
			s.returnCopy(node, keyOf(name))
		}
		for _, name := range plan.Homeward {
			key := keyOf(name)
			s.carry(key, s.homes[key])
		}
		for _, ant := range s.ledgers[node].Swarm(colony.Clock(), idOf(node), s.holderIDs) {
			to := int(ant.To) - 1
			for _, cell := range ant.Cells {
				if key := keyOf(cell.Key); s.colonies[to].Offer(cell.Key, cell.Gain, s.homes[key] == to) {
					s.carry(key, to)
				}
			}
		}
	}
}

func (s *swarm) holderIDs(name string) (ids []placement.Node) {
	for _, holder := range s.holders[keyOf(name)] {
		ids = append(ids, idOf(holder))
	}
	return ids
}

// carry moves a cell with its counters.
func (s *swarm) carry(key, to int) {
	name, from := s.names[key], s.keepers[key]
	for _, holder := range s.holders[key] {
		s.colonies[holder].DropCopy(name)
	}
	s.ledgers[to].Arrive(s.colonies[to].Clock(), name, s.ledgers[from].Demand(s.colonies[from].Clock(), name))
	s.ledgers[from].Forget(name)
	s.colonies[from].Release(name)
	s.move(key, to)
}
