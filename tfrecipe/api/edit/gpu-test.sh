python - <<'END'
# A CUDA that is older than the card can give wrong numbers with no error, so compare with NumPy's.
import numpy
import tensorflow

tf = getattr(tensorflow.compat, "v1", tensorflow)
random = numpy.random.RandomState(0)
shapes = [(256, 512), (512, 256), (4, 18, 18, 32), (3, 3, 32, 32)]
a, b, images, kernel = inputs = [random.uniform(-1, 1, shape) for shape in shapes]
windows = (images[:, y : y + 16, x : x + 16].dot(kernel[y, x]) for y in range(3) for x in range(3))
expected = [("matrix product", a.dot(b)), ("convolution", sum(windows)), ("sine", numpy.sin(a) * a)]
with tf.Graph().as_default():
    # Constants would be folded on the CPU. With no soft placement, this fails if the GPU cannot be used.
    a, b, images, kernel = holders = [tf.placeholder(tf.float32, shape) for shape in shapes]
    with tf.device("/gpu:0"):
        work = [tf.matmul(a, b), tf.nn.conv2d(images, kernel, [1, 1, 1, 1], "VALID"), tf.sin(a) * a]
    with tf.Session(config=tf.ConfigProto(allow_soft_placement=False)) as session:
        results = session.run(work, dict(zip(holders, inputs)))
for (name, right), result in zip(expected, results):
    error = numpy.linalg.norm(result - right) / numpy.linalg.norm(right)
    print("%s: relative error %.0e" % (name, error))
    assert error < 5e-3, "the GPU's %s differs from NumPy's" % name
    if error > 3e-5:
        print("tfrecipe-note: the %s has TF32's precision, which NVIDIA_TF32_OVERRIDE=0 turns off" % name)
END
