package placement

import "math"

// Access is the model of randomized access: users who cannot talk to each other
// each try, with some probability, one resource picked at random. A resource
// that exactly one user tries gains 1, and one that several try loses Beta.
// Users and Resources must be at least 1.
type Access struct {
	Users, Resources int
	Beta             float64
}

func (a Access) demand() float64 { return (1+a.Beta)*float64(a.Users) - a.Beta }

// BestProbability returns α*, the probability of trying that gains the most.
func (a Access) BestProbability() float64 { return min(1, float64(a.Resources)/a.demand()) }

// BestGain returns EG*, the expected gain when every user tries with probability α*.
func (a Access) BestGain() float64 {
	n, r, d := float64(a.Users), float64(a.Resources), a.demand()
	if d <= r {
		return (d+a.Beta*r)*math.Pow(1-1/r, n-1) - a.Beta*r
	}
	return (1+a.Beta)*r*math.Pow(1-1/d, n-1) - a.Beta*r
}

// BestUsers returns n*, the number of users for which BestGain is greatest.
func (a Access) BestUsers() int { return int((float64(a.Resources) + a.Beta) / (1 + a.Beta)) }

// LimitGain returns what BestGain tends to as the users grow without bound.
func (a Access) LimitGain() float64 {
	return float64(a.Resources) * ((1+a.Beta)*math.Exp(-1/(1+a.Beta)) - a.Beta)
}
