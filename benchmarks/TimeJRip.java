import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import weka.classifiers.Evaluation;
import weka.classifiers.rules.JRip;
import weka.core.Instances;
import weka.core.converters.ConverterUtils.DataSource;

/** Takes pairs of training and test ARFF files, and prints for each JRip's CPU seconds to fit and its accuracy. */
public class TimeJRip {
    static final long WARM_UP_NANOSECONDS = 3_000_000_000L;

    static Instances read(String path) throws Exception {
        Instances rows = DataSource.read(path);
        rows.setClassIndex(rows.numAttributes() - 1);
        return rows;
    }

    public static void main(String[] paths) throws Exception {
        // The thread's own clock leaves out the compiler and the garbage collector, which favours Weka.
        ThreadMXBean clock = ManagementFactory.getThreadMXBean();
        long warm = clock.getCurrentThreadCpuTime() + WARM_UP_NANOSECONDS;
        for (int index = 0; clock.getCurrentThreadCpuTime() < warm; index = (index + 2) % paths.length) {
            new JRip().buildClassifier(read(paths[index]));
        }
        for (int index = 0; index < paths.length; index += 2) {
            Instances training = read(paths[index]);
            JRip learner = new JRip();
            long start = clock.getCurrentThreadCpuTime();
            learner.buildClassifier(training);
            double seconds = (clock.getCurrentThreadCpuTime() - start) / 1e9;
            Evaluation evaluation = new Evaluation(training);
            evaluation.evaluateModel(learner, read(paths[index + 1]));
            System.out.println(seconds + " " + evaluation.pctCorrect());
        }
    }
}
