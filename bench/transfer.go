package bench

import (
	"context"
	"errors"

	"github.com/pogokv/pogokv/bench/load"
	"github.com/pogokv/pogokv/kv"
)

// Transfer implements [load.TransferStore].
func (s Store) Transfer(ctx context.Context, from, to string) error {
	return s.DB.Update(ctx, func(tx *kv.Tx) error {
		cells, err := tx.GetMany([]string{from, to})
		if err != nil {
			return err
		}
		debited, credited, err := load.Transfer(cells[0].Value, cells[1].Value)
		if err != nil {
			return err
		}
		return errors.Join(tx.Put(from, debited), tx.Put(to, credited))
	})
}
