package sim

import (
	"context"
	"math"

	"github.com/pogokv/pogokv/kv"
	"github.com/pogokv/pogokv/kv/kvtest/workload"
)

// In a cluster without regions, these faults strike one member, and change a goal that has no effect.
func init() {
	register(machineFaults, "lose a region", (*lane).loseRegion)
	register(homeFaults, "survival goal", (*lane).changeGoal)
}

// loseRegion cuts the power of one region's members.
func (l *lane) loseRegion(context.Context) error {
	if l.shape.Regions == 0 {
		return l.withMembers(1, l.crash)
	}
	region := l.IntN(l.shape.Regions)
	victims := l.members.claim(math.MaxInt, l.Dice, func(m *member) bool { return l.shape.regions().Of(m.index) == region })
	if len(victims) == 0 {
		return nil
	}
	defer l.members.release(victims...)
	return l.crashFor(victims, l.lasting())
}

func (l *lane) changeGoal(ctx context.Context) error {
	goal := workload.Pick(l.Dice, []kv.Survival{kv.SurviveRegion, kv.SurviveZone})
	l.journal.Tell("setting the goal to surviving a %s", goal)
	return l.order(ctx, func(ctx context.Context, db *kv.DB) error { return db.SetSurvival(ctx, goal) })
}
