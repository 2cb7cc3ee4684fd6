// Package pmi is a client of PMI-1, the line protocol through which MPICH's
// mpiexec and Slurm's srun let the ranks of a job share a few values.
package pmi

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"
)

// MaxValue is the longest value, in bytes. Slurm reads at most 1024 bytes of a
// request, in which a value is written in hex.
const MaxValue = 400

// A Client makes one request at a time.
type Client struct {
	conn    net.Conn
	replies *bufio.Scanner
	job     string
}

// Open greets the launcher at the other end of conn, which the Client then owns.
func Open(ctx context.Context, conn net.Conn) (*Client, error) {
	c := &Client{conn: conn, replies: bufio.NewScanner(conn)}
	_, err := c.call(ctx, "init pmi_version=1 pmi_subversion=1", "response_to_init")
	if err == nil {
		var reply map[string]string
		reply, err = c.call(ctx, "get_my_kvsname", "my_kvsname")
		c.job = reply["kvsname"]
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return c, nil
}

// Job returns the launcher's name for this job.
func (c *Client) Job() string { return c.job }

// Put publishes a value, which others can get after a Barrier.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	_, err := c.call(ctx, fmt.Sprintf("put kvsname=%s key=%s value=%x", c.job, key, value), "put_result")
	return err
}

// Barrier waits until every rank has called it.
func (c *Client) Barrier(ctx context.Context) error {
	_, err := c.call(ctx, "barrier_in", "barrier_out")
	return err
}

// Get returns a published value.
func (c *Client) Get(ctx context.Context, key string) ([]byte, error) {
	reply, err := c.call(ctx, fmt.Sprintf("get kvsname=%s key=%s", c.job, key), "get_result")
	if err != nil {
		return nil, err
	}
	return hex.DecodeString(reply["value"])
}

// Close takes leave of the launcher, which would otherwise count this
// process's exit as a failure and kill the job.
func (c *Client) Close(ctx context.Context) error {
	_, err := c.call(ctx, "finalize", "finalize_ack")
	return errors.Join(err, c.conn.Close())
}

// call makes a request, in one write, and returns the fields of its reply.
func (c *Client) call(ctx context.Context, request, want string) (map[string]string, error) {
	command, _, _ := strings.Cut(request, " ") // the rest may hold a secret
	defer context.AfterFunc(ctx, func() { _ = c.conn.SetDeadline(time.Now()) })()
	_, err := fmt.Fprintf(c.conn, "cmd=%s\n", request)
	if err == nil && !c.replies.Scan() {
		if err = c.replies.Err(); err == nil {
			err = errors.New("the launcher hung up")
		}
	}
	if err != nil {
		if ctx.Err() != nil {
			err = ctx.Err()
		}
		return nil, fmt.Errorf("PMI %s: %w", command, err)
	}
	reply := map[string]string{"rc": "0"}
	for field := range strings.FieldsSeq(c.replies.Text()) {
		name, value, _ := strings.Cut(field, "=")
		reply[name] = value
	}
	if reply["cmd"] != want || reply["rc"] != "0" {
		return nil, fmt.Errorf("PMI %s: the launcher answered %q with code %q", command, reply["cmd"], reply["rc"])
	}
	return reply, nil
}
