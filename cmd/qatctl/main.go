// Qatctl prepares, trains, converts, runs and measures quantized models.
//
// Results go to standard output, and progress and errors to standard error. The exit code is 1 after
// a failure and 2 after a usage error. Run "qatctl help" for the commands.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/qatkit/qatkit/autograd/ranks"
	"github.com/qatkit/qatkit/internal/atomicfile"
	"github.com/qatkit/qatkit/internal/memory"
	"github.com/qatkit/qatkit/kernels"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// hangup is SIGHUP, which package syscall lacks on some platforms.
const hangup = syscall.Signal(1)

// version is set by the linker in a release.
var version string

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(hangup) { // as under nohup
		ctx, _ = signal.NotifyContext(ctx, hangup) // never stopped, since a closing terminal sends it twice
	}
	signal.Ignore(syscall.SIGPIPE) // a reader that leaves must not cost the work
	context.AfterFunc(ctx, stop)   // a second signal ends the program at once
	memory.Pace()
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs one command line and gives its exit code.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := rootCommand()
	root.SetArgs(append([]string{}, args...))
	root.SetOut(stdout)
	root.SetErr(stderr)
	addHelpers(root)
	if cmd, _, _ := root.Find(args); cmd != nil && cmd.Name() == "train" {
		return executeOnRanks(ctx, root, cmd)
	}
	cmd, err := root.ExecuteContextC(ctx)
	return conclude(stderr, cmd, err)
}

// executeOnRanks has rank 0 speak for all. The ranks join first, so that even a wrong flag on one ends the rest.
func executeOnRanks(ctx context.Context, root, cmd *cobra.Command) int {
	code := 0
	err := ranks.Run(ctx, func(group *ranks.Group) error {
		if group.Rank() > 0 {
			root.SetOut(io.Discard)
			root.SetErr(io.Discard)
		}
		own := root.ExecuteContext(context.WithValue(ctx, rankKey{}, group.Rank()))
		err := group.Agree(own)
		if err != nil && own == nil {
			err = workError{err}
		}
		code = conclude(root.ErrOrStderr(), cmd, err)
		return err
	})
	if code == 0 && err != nil {
		return conclude(root.ErrOrStderr(), cmd, workError{err})
	}
	return code
}

type rankKey struct{}

// conclude prints the error of a command, and gives its exit code.
func conclude(stderr io.Writer, cmd *cobra.Command, err error) int {
	if err == nil {
		return 0
	}
	if failure := (workError{}); errors.As(err, &failure) && isBrokenPipe(failure.error) {
		return exitFailure
	}
	_, _ = fmt.Fprintf(stderr, "%s: %v\n", cmd.CommandPath(), err)
	if errors.As(err, new(workError)) {
		return exitFailure
	}
	_, _ = fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

func isBrokenPipe(err error) bool {
	const brokenPipe, noData = syscall.Errno(109), syscall.Errno(232) // Windows never gives EPIPE
	return errors.Is(err, syscall.EPIPE) || runtime.GOOS == "windows" && (errors.Is(err, brokenPipe) || errors.Is(err, noData))
}

// workError is an error of a command's work. All others, cobra's included, are those of a wrong call.
type workError struct{ error }

// usageError is a mistake in the flags that only the command itself can find.
type usageError struct{ error }

func wrongCallf(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "qatctl",
		Short: "Quantize neural networks, and run them in int8",
		Long: `Quantize neural networks, and run them in int8.

MODEL is an ONNX file, a checkpoint or a converted model. DATA is an .npz, .npy or CSV file, a
folder of IDX files, a folder with a subfolder of images or WAV files per class, or a folder with
images/ and masks/. Formats are detected from the content.

QAT_ISA selects the kernels: generic, avx2, avxvnni, avx512vnni, amx, neon, dotprod or i8mm.`,
		Example: `  # Quantize without training
  qatctl convert model.onnx --calibrate train.npz -o int8.safetensors

  # Fine-tune at four bits
  qatctl prepare model.onnx --weight-bits 4 --calibrate train.npz -o prepared.safetensors
  qatctl train prepared.safetensors --data train.npz -o trained.safetensors
  qatctl convert trained.safetensors -o int4.safetensors
  qatctl eval int4.safetensors --data test.npz`,
		Version:       describeBuild(),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          needsCommand,
	}
	root.SetVersionTemplate("qatctl {{.Version}}\n")
	root.PersistentFlags().BoolP("quiet", "q", false, "hide progress and notes; errors and warnings still print")
	root.PersistentFlags().String("cpuprofile", "", "write a CPU profile to this `file`")
	root.PersistentFlags().Lookup("cpuprofile").Hidden = true
	root.AddCommand(prepareCommand(), trainCommand(), convertCommand(), runCommand(), evalCommand(),
		benchCommand(), inspectCommand(), compareCommand(), analyzeCommand(), exportCommand())
	return root
}

// addHelpers adds cobra's help and completion, which by themselves take a wrong call for a success.
func addHelpers(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				_, _, err := root.Find(args)
				return err
			}
		case "completion":
			cmd.RunE = needsCommand
		}
	}
}

func needsCommand(group *cobra.Command, _ []string) error {
	var names []string
	for _, cmd := range group.Commands() {
		names = append(names, cmd.Name())
	}
	return errors.New("it needs one of the commands " + strings.Join(names, ", "))
}

func init() { cobra.EnableCommandSorting = false } // help lists the commands in the order of the work

// define gives cmd its work, which takes that many models as arguments.
func define(cmd *cobra.Command, models int, work func(c *call) error) *cobra.Command {
	beginGroup(cmd, generalGroup)
	cmd.SetUsageFunc(printUsage)
	cmd.Flags().SortFlags = false
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	cmd.Args = func(_ *cobra.Command, args []string) error {
		if len(args) != models {
			return fmt.Errorf("it takes %s, but was given %q", counted(models, "MODEL"), args)
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c := &call{ctx: cmd.Context(), models: args, flags: cmd.Flags(), json: *asJSON, out: cmd.OutOrStdout(), log: cmd.ErrOrStderr(), stderr: cmd.ErrOrStderr()}
		if quiet, _ := cmd.Flags().GetBool("quiet"); quiet {
			c.log = io.Discard
		}
		c.force, _ = cmd.Flags().GetBool("force") // which not every command has
		if output := cmd.Flags().Lookup("output"); output != nil && atomicfile.IsStdout(output.Value.String()) {
			c.out = c.stderr // which leaves the file whole
		}
		profile, _ := cmd.Flags().GetString("cpuprofile")
		err := profiled(profile, func() error {
			if _, err := kernels.DefaultISA(); err != nil {
				return err
			}
			return work(c)
		})
		switch {
		case err == nil || errors.As(err, new(usageError)):
			return err
		case errors.Is(err, context.Canceled):
			return workError{errors.New("interrupted")}
		case errors.Is(err, memory.ErrMemory):
			return workError{fmt.Errorf("%w (see %s)", err, sizeFlags(cmd))}
		default:
			return workError{err}
		}
	}
	return cmd
}

// sizeFlags lists those of a command that decide how much memory it takes.
func sizeFlags(cmd *cobra.Command) string {
	names := strings.Fields("batch accumulate samples shape image-size onnx-shape")
	return "--" + strings.Join(slices.DeleteFunc(names, func(name string) bool { return cmd.Flags().Lookup(name) == nil }), ", --")
}

func profiled(path string, work func() error) error {
	if path == "" {
		return work()
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	if err = pprof.StartCPUProfile(file); err == nil {
		err = work()
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

func describeBuild() string {
	name := version
	if info, ok := debug.ReadBuildInfo(); ok && name == "" {
		name = info.Main.Version
	}
	return fmt.Sprintf("%s (%s, %s/%s, kernels %v)", name, runtime.Version(), runtime.GOOS, runtime.GOARCH, kernels.Available())
}
