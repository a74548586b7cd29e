package data

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/qatkit/qatkit/preprocess"
	"github.com/qatkit/qatkit/preprocess/imagefile"
	"github.com/qatkit/qatkit/preprocess/soundfile"
)

// medium is a kind of file that holds one sample.
type medium struct {
	plural string
	// Files with the foreign extensions are of the kind, but cannot be read.
	extensions, foreign []string
	recognize           func(start []byte) bool
	// input gives the settings of a sample, and the function that reads one.
	input func(options) (preprocess.FrontEnd, decoder, error)
}

type decoder func(dst []float32, path string) error

var (
	images = &medium{
		"images", strings.Fields(".png .jpg .jpeg .jfif .bmp .webp .gif .tif .tiff"), strings.Fields(".heic .heif .avif .jxl .jp2 .ppm .pgm .pbm .pnm .tga .psd .svg .exr .dng .dcm"),
		imagefile.Recognize, options.imageInput,
	}
	sounds = &medium{"sounds", strings.Fields(".wav .wave"), strings.Fields(".mp3 .flac .ogg .opus .m4a .aac .wma .aif .aiff .au .caf"), soundfile.Recognize, options.soundInput}
)

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

func (m *medium) pick(paths []string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !slices.Contains(m.extensions, extension(path)) })
}

func (o options) imageSettings() (preprocess.Settings, error) {
	switch {
	case o.settings != nil:
		return *o.settings, o.settings.Validate()
	case o.model != nil:
		return preprocess.ForModel(o.model)
	default:
		return preprocess.Settings{}, errors.New("images need a size; open them with data.ForModel or data.Images")
	}
}

func (o options) imageInput() (preprocess.FrontEnd, decoder, error) {
	settings, err := o.imageSettings()
	return settings, imageDecoder(settings), err
}

func imageDecoder(settings preprocess.Settings) decoder {
	return func(dst []float32, path string) error {
		img, err := imagefile.Load(path)
		if err != nil {
			return err
		}
		return inFile(path, settings.Apply(dst, img))
	}
}

func (o options) soundInput() (_ preprocess.FrontEnd, _ decoder, err error) {
	var settings *preprocess.Sound
	if o.model != nil {
		if settings, err = preprocess.SoundOf(o.model); err != nil {
			return nil, nil, err
		}
	}
	if settings == nil {
		return nil, nil, errors.New("sound needs a model that has settings for it; give --sample-rate, or store a preprocess.Sound")
	}
	return *settings, func(dst []float32, path string) error {
		sound, rate, err := soundfile.Load(path)
		if err != nil {
			return err
		}
		return inFile(path, settings.Apply(dst, sound, rate))
	}, nil
}
